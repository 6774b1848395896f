/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps that every kind of run is made of. */
#include "loop/run.h"

#include <sys/timerfd.h>

void run_set_timer(const struct run *run, int timer, uint64_t ns)
{
	struct itimerspec once = { .it_value = { (time_t)(ns / SECOND), (long)(ns % SECOND) } };

	timerfd_settime(run->timer_fd[timer], 0, &once, NULL);
}

void run_give_work(struct lane *lane, const struct run *run, enum phase phase)
{
	bool skipped = !lane->shape.sends || lane_flags(lane) & LANE_STOP || !run->work[phase].ns;

	lane->warming = phase == PHASE_WARMUP;
	lane->winding_down = false;
	lane->phase_ns = run->work[phase].ns;
	lane->period_ends_ticks = 0;
	lane->next_mark = UNSET;
	lane_give_each(lane, skipped ? 0 : run->work[phase].count);
	for_each_queue(queue, lane)
		queue->completed_before = queue->completed;
}

void run_open_window(struct lane *lane, struct run *run, enum phase phase, struct window *window)
{
	bool first = lane->shape.first_queue == 0;

	lane_start_off_cpu(lane);
	if (first && run->work[phase].ns != UNSET)
		run_set_timer(run, phase, run->work[phase].ns);
	if (first && phase == PHASE_MEASURE && run->first_reading_ns != UNSET) {
		run->opened_ns = rdmm_monotonic_ns();
		run_set_timer(run, TIMER_READING, MAX(run->first_reading_ns, 1));
	}
	window->opened_ticks = rdmm_clock_read(&lane->clock);
	lane_start_records(lane, window->opened_ticks);
}

int run_settle(struct lane *lane)
{
	int rc = 0;

	while (!rc && lane->completed != lane->posted)
		rc = lane_tick_over(lane);
	return rc;
}
