/* SPDX-License-Identifier: BSD-2-Clause */
/* What a worker records as it runs: marks for the peak, readings, samples, and time off its CPU. */
#pragma once

#include "loop/worker.h"

/* Starts the marks, the log and the readings afresh, at @ticks. */
void worker_start_records(struct worker *worker, uint64_t ticks);
COLD void worker_mark(struct worker *worker);
void worker_take_reading(struct worker *worker, uint64_t ticks);
void worker_forget_samples(struct worker *worker);

/* These keep worker->off_cpu, on the worker's thread. A stream calls the last when it has nothing to do. */
void worker_start_off_cpu(struct worker *worker);
void worker_update_off_cpu(struct worker *worker);
COLD void worker_on_wait(struct worker *worker);

/* Counts a pause that the thread has just seen for itself, as far as the kernel has not. */
COLD void worker_on_pause(struct worker *worker, uint64_t ticks);

static inline void worker_log(struct worker *worker, uint64_t ticks)
{
	if (unlikely(worker->log_count < worker->log_room))
		worker->log[worker->log_count++] = ticks;
}
