/* SPDX-License-Identifier: BSD-2-Clause */
/* A rail: one adapter of a node, with all that belongs to it. */
#pragma once

#include "result/usage.h"
#include "transport/transport.h"

struct rail {
	struct device device;
	struct adapter_identity identity;
	int numa_node;		 /* for its buffers and threads; -1 is anywhere */
	enum memory_kind memory; /* of its buffers, which also names the GPU */
	bool repeats_port; /* another rail has the same port, and answers for its counters and line rate */

	struct window window; /* the sum of its threads', in the last run */
	json_t *counters;     /* during a run, where each began; NULL if it repeats a port */
};

int rail_open(struct rail *rail, struct error *err);

/* What the open adapter says of itself now; rdma_cm can change some of it as it connects. */
struct device_facts rail_facts(const struct rail *rail);
