/* SPDX-License-Identifier: BSD-2-Clause */
/* The links that are measured at once, and what each gives. */
#pragma once

#include "cli/cluster.h"
#include "cluster/layout.h"
#include "result/matrix.h"

struct turn_link {
	struct hop hop;
	unsigned rail;
	uint32_t flow_label; /* for every QP at both ends; 0 leaves it to the settings */
	bool heavy; /* with more QPs and larger messages, to see whether it can reach the line rate */
	bool wants_row;
};

/* Links to be measured at once. They are on at most the layout's rails_at_once rails. */
struct link_turn {
	unsigned flow;
	const struct turn_link *links;
	size_t count;
	bool retest; /* a failure will be blamed, so each link has its whole time-out */

	/*
	 * What the next call is likely to ask for, so that it can be connected meanwhile; or NULL. It is
	 * valid during this call only. The next call may leave out some of its links, or ask for others.
	 */
	const struct link_turn *next;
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
	bool given_up;			 /* it failed only in that the turn did not wait for it */
};

/* The end that posts is the one that dials, and for a read the data comes towards it. */
static inline struct hop hop_as_dialled(const struct flow *flow, struct hop hop)
{
	return op_fetches(flow->op) ? (struct hop){ hop.to, hop.from } : hop;
}
