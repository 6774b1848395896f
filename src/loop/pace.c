/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the loops a little at a time, to keep to a schedule. */
#include "loop/pace.h"

#include "loop/flags.h"
#include "loop/records.h"
#include "loop/schedule.h"
#include "loop/verify.h"

#define HEARTBEAT_NS (100 * MILLISECOND)
#define PAUSE_NS MILLISECOND
enum { MOST_BURSTS_AT_ONCE = 1 << 16 };

/*
 * Waiting for its time is what the worker is meant to do, so it counts as progress. With no traffic either
 * way, a poll has nothing to do, so a long turn is a pause of the host's.
 */
int pace_wait(struct worker *worker, uint64_t due_ticks)
{
	uint64_t beat_ticks = (uint64_t)(HEARTBEAT_NS / worker->tick_ns);
	uint64_t pause_ticks = (uint64_t)(PAUSE_NS / worker->tick_ns);
	uint64_t now = rdmm_clock_read(&worker->clock), beat = now + beat_ticks;
	bool idle = worker->completed == worker->posted && !worker->cfg.peer_sends;

	while (!worker->winding_down && now < due_ticks) {
		uint64_t before = now;

		if (worker_poll_once(worker))
			return -1;
		now = rdmm_clock_read(&worker->clock);
		if (idle && now > before + pause_ticks)
			worker_on_pause(worker, now - before);
		if (now >= beat) {
			beat += beat_ticks;
			worker_advance(worker, 1);
		}
	}
	return 0;
}

/* A stream that has fallen behind gets all the bursts that are due. */
static void give_due_bursts(struct worker *worker, struct schedule *schedule)
{
	uint64_t now = rdmm_clock_read(&worker->clock);

	for (int i = 0;
	     i < MOST_BURSTS_AT_ONCE && !schedule_is_over(schedule) && schedule_due(schedule) <= now; i++) {
		struct queue *queue = worker_queue(worker, schedule->turn);

		queue->left += schedule_burst(schedule);
		worker_make_ready(worker, queue);
		schedule_step(schedule);
	}
}

int pace_stream(struct worker *worker)
{
	if (!worker->cfg.per_second || !worker->queues->left)
		return verify_stream(worker);
	struct schedule schedule = schedule_start(worker);
	int rc = 0;

	worker_give_each(worker, 0);
	while (!rc && !schedule_is_over(&schedule) && !worker->winding_down) {
		rc = pace_wait(worker, schedule_due(&schedule));
		if (rc || worker->winding_down)
			break;
		give_due_bursts(worker, &schedule);
		rc = verify_stream(worker);
	}
	worker->period_ends_ticks = schedule_end(&schedule);
	return rc;
}

int pace_finish_period(struct worker *worker, struct window *window)
{
	if (window->closed_ticks >= worker->period_ends_ticks)
		return 0;
	window->closed_ticks = worker->period_ends_ticks;
	return pace_wait(worker, worker->period_ends_ticks);
}

/* Alone in its loop, an exchange is timed from its post to its answer, so the pause is in no sample. */
int pace_pings(struct worker *worker)
{
	uint64_t gap_ticks = (uint64_t)((double)worker->cfg.settings->gap_ns / worker->tick_ns);

	if (!gap_ticks || !worker->cfg.leads)
		return worker->loops->ping(worker);
	for_each_queue(queue, worker) {
		queue->held += queue->left;
		queue->left = 0;
	}
	while (worker->turn->held && !worker->winding_down) {
		if (worker_drain(worker) || pace_wait(worker, rdmm_clock_read(&worker->clock) + gap_ticks))
			return -1;
		worker->turn->held--;
		worker->turn->left = 1;
		if (worker->loops->ping(worker))
			return -1;
	}
	return 0;
}
