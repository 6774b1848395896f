/* SPDX-License-Identifier: BSD-2-Clause */
/* What is wrong in a fabric, or only unusual, going by its description alone. */
#pragma once

#include "fabric/topology.h"

/* Adds the findings slow_cable and miscabled, and "remarks", a list of sentences. */
void topology_inspect(json_t *result, const struct topology *topology);
