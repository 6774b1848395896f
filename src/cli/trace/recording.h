/* SPDX-License-Identifier: BSD-2-Clause */
/* What a traced command left behind. */
#pragma once

#include "lib/trace_counts.h"
#include "util/error.h"

struct recording {
	const struct stats_shm *shm;
	const struct trace_head *head;
	double tick_ns;
	uint64_t began_ticks, ended_ticks;
	int status; /* to exit with */
	int signal; /* that ended it, or 0 */
};

/* The counts in a thread's stats, or NULL. */
static inline const struct trace_counts *counts_in(const struct thread_stats *stats)
{
	return stats->extra ? shm_at(stats, stats->extra) : NULL;
}

extern const char *const data_call_names[DATA_CALLS], *const completion_names[DONE_KINDS];
