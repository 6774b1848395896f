/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives each QP its figures in the shared memory. */
#pragma once

#include "trace/tracer.h"

/* These two need tracer_lock(). With no room left, the figures are some that nobody reads. */
struct qp_stats *qp_stats_open(const char *device, enum qp_layer layer);
void qp_stats_close(struct qp_stats *stats);

/* Threads that poll for one QP at once may lose a sample. */
static ALWAYS_INLINE void qp_stats_time(struct qp_stats *stats, uint64_t ticks)
{
	if (unlikely(ticks > __atomic_load_n(&stats->longest_ticks, __ATOMIC_RELAXED))) {
		if ((int64_t)ticks < 0) /* the clocks of two CPUs disagree */
			return;
		__atomic_store_n(&stats->longest_ticks, ticks, __ATOMIC_RELAXED);
	}
	__atomic_store_n(&stats->timed, __atomic_load_n(&stats->timed, __ATOMIC_RELAXED) + 1,
			 __ATOMIC_RELAXED);
	__atomic_store_n(&stats->timed_ticks, __atomic_load_n(&stats->timed_ticks, __ATOMIC_RELAXED) + ticks,
			 __ATOMIC_RELAXED);
}

/* Counts a failed completion. @failure is NULL for a flush, which only follows another or a teardown. */
void qp_stats_fail(struct qp_stats *stats, const struct qp_failure *failure);
