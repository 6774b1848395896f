/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens a phase: its work, its timers and its clock. */
#include "loop/run.h"

#include <sys/timerfd.h>

void run_set_timer(const struct run *run, int timer, uint64_t ns)
{
	struct itimerspec once = { .it_value = { (time_t)(ns / SECOND), (long)(ns % SECOND) } };

	timerfd_settime(run->timer_fd[timer], 0, &once, NULL);
}

void run_give_work(struct worker *worker, const struct run *run, enum phase phase)
{
	bool skipped = !worker->cfg.sends || worker_flags(worker) & WORKER_STOP || !run->work[phase].ns;

	worker->warming = phase == PHASE_WARMUP;
	worker->winding_down = false;
	worker->phase_ns = run->work[phase].ns;
	worker->period_ends_ticks = 0;
	worker->next_mark = UNSET;
	worker_give_each(worker, skipped ? 0 : run->work[phase].count);
	for_each_queue(queue, worker) {
		queue->completed_before = queue->completed;
		queue->held = 0;
	}
}

void run_open_window(struct worker *worker, struct run *run, enum phase phase, struct window *window)
{
	bool first = worker->cfg.first_queue == 0;

	worker_start_off_cpu(worker);
	if (first && run->work[phase].ns != UNSET)
		run_set_timer(run, phase, run->work[phase].ns);
	if (first && phase == PHASE_MEASURE && run->first_reading_ns != UNSET) {
		run->opened_ns = rdmm_monotonic_ns();
		run_set_timer(run, TIMER_READING, MAX(run->first_reading_ns, 1));
	}
	window->opened_ticks = rdmm_clock_read(&worker->clock);
	worker_start_records(worker, window->opened_ticks);
}
