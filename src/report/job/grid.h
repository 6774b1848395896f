/* SPDX-License-Identifier: BSD-2-Clause */
/* The bytes between a merged job's ranks, in a grid that is small enough to draw. */
#pragma once

#include "report/access.h"

enum { MOST_BINS = 64 };

struct traffic_grid {
	size_t ranks, side, ranks_in_bin;
	double bytes[MOST_BINS][MOST_BINS], most;
	double unplaced; /* to peers whose rank is not known */
};

/* The caller frees it. */
struct traffic_grid *traffic_grid_new(const json_t *result);
