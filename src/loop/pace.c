/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the loops a little at a time, to keep to a schedule. */
#include "loop/pace.h"

#include "loop/run.h"
#include "loop/schedule.h"
#include "loop/verify.h"

#define HEARTBEAT_NS (100 * MILLISECOND)
enum { MOST_BURSTS_AT_ONCE = 1 << 16 };

/* Waiting for its time is what the lane is meant to do, so it counts as progress. */
int pace_wait(struct lane *lane, uint64_t due_ticks)
{
	uint64_t now = rdmm_clock_read(&lane->clock), beat_ticks = (uint64_t)(HEARTBEAT_NS / lane->tick_ns);
	int rc = 0;

	for (uint64_t beat = now + beat_ticks; !rc && !lane->winding_down && now < due_ticks;
	     now = rdmm_clock_read(&lane->clock)) {
		rc = lane_tick_over(lane);
		if (now >= beat) {
			beat += beat_ticks;
			lane_advance(lane, 1);
		}
	}
	return rc;
}

/* A stream that has fallen behind gets all the bursts that are due. */
static void give_due_bursts(struct lane *lane, struct schedule *schedule)
{
	uint64_t now = rdmm_clock_read(&lane->clock);

	for (int i = 0;
	     i < MOST_BURSTS_AT_ONCE && !schedule_is_over(schedule) && schedule_due(schedule) <= now; i++) {
		struct queue *queue = lane_queue(lane, schedule->turn);

		queue->left += schedule_burst(schedule);
		lane_enlist(lane, queue);
		schedule_step(schedule);
	}
}

int pace_stream(struct lane *lane)
{
	if (!lane->shape.per_second || !lane->queues->left)
		return verify_stream(lane);
	struct schedule schedule = schedule_start(lane);
	int rc = 0;

	lane_give_each(lane, 0);
	while (!rc && !schedule_is_over(&schedule) && !lane->winding_down) {
		rc = pace_wait(lane, schedule_due(&schedule));
		if (rc || lane->winding_down)
			break;
		give_due_bursts(lane, &schedule);
		rc = verify_stream(lane);
	}
	lane->period_ends_ticks = schedule_end(&schedule);
	return rc;
}

int pace_close_window(struct lane *lane, struct window *window, int rc)
{
	window->closed_ticks = rdmm_clock_read(&lane->clock);
	if (rc || window->closed_ticks >= lane->period_ends_ticks)
		return rc;
	window->closed_ticks = lane->period_ends_ticks;
	return pace_wait(lane, lane->period_ends_ticks);
}

/* Alone in its loop, an exchange is timed from its post to its answer, so the pause is in no sample. */
int pace_pings(struct lane *lane)
{
	uint64_t gap_ticks = lane->shape.leads
				     ? (uint64_t)((double)lane->shape.settings->tuning.gap_ns / lane->tick_ns)
				     : 0;
	struct queue *queue = lane->turn;
	int rc = 0;

	if (!gap_ticks)
		return lane->loops->ping(lane);
	for (uint64_t left = queue->left; !rc && left && !lane->winding_down; left--) {
		rc = run_settle(lane) ?: pace_wait(lane, rdmm_clock_read(&lane->clock) + gap_ticks);
		queue->left = 1;
		rc = rc ?: lane->loops->ping(lane);
	}
	return rc;
}
