/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of one end of one command. */
#pragma once

#include "compat/perftest/output.h"
#include "compat/perftest/peer.h"
#include "compat/perftest/relay.h"
#include "compat/perftest/validation.h"

/* Start one zeroed. A thread that is abandoned may still use it, so it must last as long as the process. */
struct perftest_ctx {
	struct options options;
	struct perftest_params params;
	struct perftest_output output;

	struct session *session;
	struct relay *relay; /* with -R and -z */
	struct in6_addr peer_ip;

	/* What the opening messages told. */
	unsigned peer_version; /* in hundredths */
	uint32_t peer_reads, page_bytes;
	enum record_form form;
	bool wire_gbits;

	struct validation validation;
	struct round round;
	struct task task;
	bool ends_on_message; /* the run in progress ends when the peer sends one */
	uint64_t run_ends_ns; /* of a timed run */

	/* For the sampler. */
	unsigned readings;
	bool measured;	    /* the window has closed, and the round holds its figures */
	bool awaits_period; /* its row needs the peer's counts */
	uint64_t cpu_ns, wall_ns;

	struct perftest_peer peer;
};

static inline const struct test_config *ctx_config(const struct perftest_ctx *c)
{
	return &c->session->side->cfg;
}

static inline struct device *ctx_device(const struct perftest_ctx *c)
{
	return &c->session->node.rails->device;
}

/* The default size is cut to what a datagram holds. */
static inline uint64_t ctx_size_bytes(const struct perftest_ctx *c)
{
	bool cut = !c->params.size_given && qp_types[c->params.qp_type].datagram;
	uint64_t largest_bytes =
		dev_caps_largest(&ctx_device(c)->caps, &c->session->plan.settings, c->params.op);

	return MIN(c->params.size_bytes, cut && largest_bytes ? largest_bytes : UNSET);
}
