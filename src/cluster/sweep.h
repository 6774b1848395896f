/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs a cluster test: a matrix and a verdict for each rail and flow, put into the result.
 * It knows nothing of MPI or of devices, so it runs the same on a simulated cluster.
 */
#pragma once

#include "cluster/turn.h"

/* Where the links are measured. */
struct link_runner {
	/* Fails only if the whole test must end. */
	int (*measure)(void *context, const struct link_turn *turn, struct link_reading *readings,
		       struct error *err);
	/* Called between turns with the matrix's row, and then with NULL. Retests count on from @turns. */
	void (*progress)(void *context, const json_t *row, uint32_t turn, uint32_t turns);
	void *context;
};

/* Fills in and shows request->output's result, as far as it gets. */
int sweep_run(struct cluster_request *request, const struct cluster_layout *layout,
	      const struct link_runner *runner, struct error *err);
