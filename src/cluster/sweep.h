/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs a cluster test: a matrix and a verdict for each rail and flow, put into the result.
 * It knows nothing of MPI or of devices, so it runs the same on a simulated cluster.
 */
#pragma once

#include "cluster/runner.h"

/* Fills in and shows request->output's result, as far as it gets. */
int sweep_run(struct cluster_request *request, const struct cluster_layout *layout,
	      const struct link_runner *runner, struct error *err);
