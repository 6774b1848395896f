/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the links that would tell suspects apart, confirm a fault, or show one that another hides. */
#pragma once

#include "fabric/evidence.h"

/* Fills in the faults' pairs and @location's wanted ones. @levels is negative for a way that is no suspect.
 */
void deciding_pairs_find(struct location *location, const struct fabric *fabric, const float *levels,
			 bool by_routes);
