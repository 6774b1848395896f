/* SPDX-License-Identifier: BSD-2-Clause */
/* The topology that Slurm has told each task. */
#pragma once

#include "fabric/topology.h"

/* Builds it from the SLURM_TOPOLOGY_ADDR that a result's @ends have. It stays empty if they have none. */
int topology_from_ends(struct topology *topology, const json_t *ends, struct error *err);
