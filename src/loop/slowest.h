/* SPDX-License-Identifier: BSD-2-Clause */
/* Records latency samples, and keeps the slowest with their times at no cost to the others. */
#pragma once

#include "lib/histogram.h"
#include "loop/worker.h"

COLD void worker_record_unusual(struct worker *worker, uint64_t ticks, uint64_t ended_ticks);

/* The histogram takes a longer path for a new extreme. We make it do so for every sample worth keeping. */
static ALWAYS_INLINE void worker_record(struct worker *worker, uint64_t ticks, uint64_t ended_ticks)
{
	struct rdmm_hist *hist = worker->hist;

	hist->count++;
	if (HIST_IS_UNUSUAL(hist, ticks))
		worker_record_unusual(worker, ticks, ended_ticks);
	else
		hist_add_usual(hist, HIST_PRECISION, ticks, false);
}

/* Call it once the run is over. It leaves worker->slowest->kept in no order. */
void worker_finish_slowest(struct worker *worker);
