/* SPDX-License-Identifier: BSD-2-Clause */
/* What is kept of a run's intervals, in bounded memory however many there are. */
#pragma once

#include "result/stats.h"

struct soak {
	uint64_t count;
	double elapsed_seconds;
	json_t *kept; /* the worst of each run of @span intervals */
	uint64_t span;
	json_t *worst;
};

/* Returns a new object with the interval's figures, and notes it. Start @soak zeroed. */
json_t *soak_add(struct soak *soak, const struct test_config *cfg, const struct run_stats *interval);

/* Adds the summary to @row, if there was an interval. */
void soak_fill_row(const struct soak *soak, json_t *row);

void soak_clear(struct soak *soak);
