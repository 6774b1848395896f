/* SPDX-License-Identifier: BSD-2-Clause */
/* What two ends must agree on, and how they come to. */
#pragma once

#include "compat/perftest/options.h"

#define SWEEP_FIRST_BYTES 2
#define SWEEP_LAST_BYTES (8 * MIB)
#define DEFAULT_PERIOD_NS (5 * SECOND)

struct perftest_params {
	/* Ends that differ in these are running different tests. */
	enum test test;
	enum op op;
	enum qp_type qp_type;
	uint64_t queues;
	bool bidir, reversed, cm_queues, multicast, validates;

	/* These follow the end that plays the client in the traffic. */
	uint64_t size_bytes, count;
	uint64_t duration_ns, margin_ns; /* 0 without -D */
	uint64_t gap_ns;
	uint64_t tx_depth; /* with --data_validation, whose buffer depends on it */
	bool sweep, endless;
	bool size_given, count_given;
};

void params_from_options(struct perftest_params *params, const struct options *options);

/* A quarter of the duration in whole seconds, unless -f was given. */
uint64_t params_margin_ns(const struct options *options, const struct perftest_params *params);

/* Takes over @theirs, but for a typed size or count that cannot give way, and so is a mismatch. */
void params_follow(struct perftest_params *ours, const struct perftest_params *theirs);

/* Whether @now lacks something that was given in @typed. */
bool params_replace_typed(const struct perftest_params *now, const struct perftest_params *typed);

static inline bool params_leave_no_window(const struct perftest_params *params)
{
	return params->duration_ns && params->duration_ns <= 2 * params->margin_ns;
}

static inline bool params_counted(const struct perftest_params *params)
{
	return !params->duration_ns && !params->endless;
}

static inline bool params_ping_pong(const struct perftest_params *params)
{
	return params->test == TEST_LAT && !op_fetches(params->op);
}

/* Whether perftest has two XRC QPs for each of -q: first all that send, and then all that receive. */
static inline bool params_doubles_qps(const struct perftest_params *params)
{
	return qp_types[params->qp_type].one_way && (params->test == TEST_LAT || params->bidir);
}

static inline uint64_t params_qp_count(const struct perftest_params *params)
{
	return params_doubles_qps(params) ? 2 * params->queues : params->queues;
}

/* Whether the @index'th of those is an XRC QP that receives, at an end that @sends or does not. */
static inline bool params_is_xrc_target(const struct perftest_params *params, uint64_t index, bool sends)
{
	if (params_doubles_qps(params))
		return index >= params->queues;
	return qp_types[params->qp_type].one_way && !sends;
}

/* Whether the server's CPU has no part in the traffic. */
static inline bool params_one_sided(const struct perftest_params *params)
{
	return !op_takes_receive(params->op) && !params_ping_pong(params);
}
