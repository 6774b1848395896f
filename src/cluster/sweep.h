/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The course of a cluster test: a matrix and a verdict for each rail and flow, put into the result.
 * It knows nothing of MPI or of devices, so it runs the same on a simulated cluster.
 */
#pragma once

#include "cli/cluster.h"
#include "cluster/roster.h"
#include "result/matrix.h"

/* Links to be measured at once. */
struct turn {
	unsigned rail, flow;
	const struct hop *hops;
	size_t count;
	bool whole; /* their rows are wanted */
};

struct link_reading {
	float cell;
	double seconds;
	/*
	 * Owned, and may be NULL. It may have "error", "warnings", "row", "common" (keys that every
	 * link's row shares), and "ends" and "counters", each as [the dialling end's, the other's].
	 */
	json_t *details;
	bool starved;		   /* an end lacked CPU time, so the link may be better than @cell says */
	const struct member *lost; /* an end whose rank no longer answers, or NULL */
};

/* Where the links are measured. */
struct link_runner {
	/* Fails only if the whole test must end. */
	int (*measure)(void *context, const struct turn *turn, struct link_reading *readings,
		       struct error *err);
	/* Called between turns, for the matrix in progress, and then with NULL. Retests count on from @turns.
	 */
	void (*progress)(void *context, const json_t *row, uint32_t turn, uint32_t turns);
	void *context;
};

/* The end that posts is the one that dials, and for a read the data comes towards it. */
static inline struct hop hop_as_dialled(const struct flow *flow, struct hop hop)
{
	return op_fetches(flow->op) ? (struct hop){ hop.to, hop.from } : hop;
}

/* Fills in and shows request->output's result, as far as it gets. */
int sweep_run(struct cluster_request *request, const struct roster *roster, const struct link_runner *runner,
	      struct error *err);
