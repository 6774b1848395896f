/* SPDX-License-Identifier: BSD-2-Clause */
/* What a run does with a topology: it plans the cover pattern, and names cables and switches. */
#pragma once

#include "cluster/pass.h"
#include "fabric/in_result.h"

struct run_fabric {
	struct topology topology;
	struct fabric fabric;
	struct cover cover;
	struct result_locator locator;
};

/* Joins the result's ends to --topology, or to what Slurm says. Start it zeroed, and close it in any case. */
int run_fabric_open(struct run_fabric *run_fabric, const struct cluster_request *request, struct error *err);
void run_fabric_close(struct run_fabric *run_fabric);

/* Revises the findings of the flow whose rows are in the result, and whose passes are still open. */
void run_fabric_locate(struct run_fabric *run_fabric, struct sweep *sweep);
