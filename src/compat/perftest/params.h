/* SPDX-License-Identifier: BSD-2-Clause */
/* What two ends must agree on, and how they come to. */
#pragma once

#include "compat/perftest/options.h"

#define SWEEP_FIRST_BYTES 2
#define SWEEP_LAST_BYTES (8 * MIB)
#define DEFAULT_PERIOD_NS (5 * SECOND)

struct terms {
	/* Ends that differ in these are running different tests. */
	enum test test;
	enum op op;
	enum qp_type qp_type;
	uint64_t queues;
	bool bidir, reversed, cm_queues, multicast;

	/* These follow the end that plays the client in the traffic. */
	uint64_t size_bytes, count;
	uint64_t duration_ns, margin_ns; /* 0 without -D */
	uint64_t gap_ns;
	bool sweep, endless;
	bool size_given, count_given;
};

void terms_from_options(struct terms *terms, const struct options *options);

/* A quarter of @duration_ns in whole seconds, unless -f was given. */
uint64_t terms_margin_ns(const struct options *options, uint64_t duration_ns);

json_t *terms_to_json(const struct terms *terms);
int terms_from_json(struct terms *terms, const json_t *json, struct error *err);

/* Fails, naming the first thing in which @theirs makes another test of it; or else settles @ours. */
int terms_settle(struct terms *ours, const struct terms *theirs, bool we_govern, struct error *err);

static inline bool terms_counted(const struct terms *terms)
{
	return !terms->duration_ns && !terms->endless;
}

static inline bool terms_ping_pong(const struct terms *terms)
{
	return terms->test == TEST_LAT && !op_fetches(terms->op);
}

/* Whether the server's processor has no part in the traffic. */
static inline bool terms_one_sided(const struct terms *terms)
{
	return !op_takes_receive(terms->op) && !terms_ping_pong(terms);
}
