/* SPDX-License-Identifier: BSD-2-Clause */
/* What is kept of a run's intervals, in bounded memory however many there are. */
#pragma once

#include "result/test_row.h"

enum { INTERVALS_KEPT = 1024 };

/* A count of 0 makes it empty. */
struct interval_log {
	uint64_t count;
	double elapsed_seconds;
	uint64_t span; /* each that is kept is the worst of so many in a row */
	struct interval kept[INTERVALS_KEPT];
};

/* Records the next interval, and returns it. */
struct interval intervals_add(struct interval_log *log, const struct test_config *cfg,
			      const struct run_stats *stats);

/* Adds the summary to @row, if there was an interval. */
void intervals_fill_row(const struct interval_log *log, const struct test_config *cfg, json_t *row);
