/* SPDX-License-Identifier: BSD-2-Clause */
/* The links that are measured at once, and what each gives. */
#pragma once

#include "cli/cluster.h"
#include "cluster/layout.h"
#include "result/matrix.h"

/* Links to be measured at once. */
struct link_turn {
	unsigned rail, flow;
	const struct hop *hops;
	size_t count;
	bool wants_rows;
};

struct link_reading {
	float cell;
	double seconds;
	/*
	 * Parts of the result, passed on as they came. Owned, and may be NULL. It may have "error",
	 * "warnings", "row", "common" (keys that every link's row shares), and "ends" and "counters", each as
	 * [the dialling end's, the other's].
	 */
	json_t *details;
	bool starved; /* an end lacked CPU time, so the link may be better than @cell says */
	const struct cluster_host *lost; /* an end whose rank no longer answers, or NULL */
};

/* The end that posts is the one that dials, and for a read the data comes towards it. */
static inline struct hop hop_as_dialled(const struct flow *flow, struct hop hop)
{
	return op_fetches(flow->op) ? (struct hop){ hop.to, hop.from } : hop;
}
