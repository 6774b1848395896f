/* SPDX-License-Identifier: BSD-2-Clause */
/* Latency in an open loop. */
#include "loop/open_loop.h"

#include "lib/histogram.h"
#include "loop/pace.h"
#include "loop/schedule.h"

#include <stdlib.h>

/* Each queue has a ring of the times at which its unanswered messages were due. */
static uint64_t *due_at(const struct lane *lane, const struct queue *queue, uint64_t number)
{
	return &queue->dues[number & lane->due_mask];
}

static int take_answer(struct lane *lane, struct queue *queue)
{
	if (queue->answered == queue->asked)
		return fail(&lane->error, "protocol", NULL, "the peer answered a message that was not sent");
	hist_record(lane->hist, rdmm_clock_read(&lane->clock) - *due_at(lane, queue, queue->answered++));
	lane->exchanges++;
	lane_advance(lane, 1);
	return 0;
}

static int owe_answer(struct lane *lane, struct queue *queue)
{
	queue->left++;
	lane_enlist(lane, queue);
	return 0;
}

int openloop_start(struct lane *lane)
{
	const struct shape *shape = &lane->shape;

	if (!shape->leads) {
		lane->after_arrival = owe_answer;
		return 0;
	}
	size_t ring = 2ULL << (31 - __builtin_clz(shape->depth));

	lane->scratch = calloc(ring * shape->queues, sizeof *lane->scratch);
	if (!lane->scratch)
		return fail_memory(&lane->error);
	lane->due_mask = ring - 1;
	for_each_queue(queue, lane)
		queue->dues = lane->scratch + ring * queue_index(lane, queue);
	*(shape->peer_sends ? &lane->after_arrival : &lane->after_completion) = take_answer;
	return 0;
}

/* Returns 1 if the message left, 0 if there is no room for it yet, or -1. */
static int ask(struct lane *lane, struct queue *queue, uint64_t due_ticks)
{
	if (queue->asked - queue->answered >= lane->shape.depth || queue->flying >= lane->shape.depth)
		return 0;
	int posted = lane->loops->post(lane, queue);

	if (posted > 0)
		*due_at(lane, queue, queue->asked++) = due_ticks;
	return posted;
}

static bool has_more(const struct lane *lane, const struct schedule *schedule)
{
	return !lane->winding_down && !schedule_is_over(schedule);
}

int openloop_lead(struct lane *lane)
{
	struct schedule schedule = schedule_start(lane);
	uint64_t asked = lane->exchanges;
	int rc = 0;

	while (!rc && (has_more(lane, &schedule) || asked != lane->exchanges)) {
		uint64_t due = schedule_due(&schedule);
		int posted = 0;

		if (asked == lane->exchanges)
			rc = pace_wait(lane, due);
		if (!rc && has_more(lane, &schedule) && rdmm_clock_read(&lane->clock) >= due)
			posted = ask(lane, lane->turn, due);
		if (posted > 0) {
			asked++;
			lane->turn = lane->turn->neighbour;
			schedule_step(&schedule);
		}
		rc = rc ?: posted < 0 ? -1 : lane_tick_over(lane);
	}
	lane->period_ends_ticks = schedule_end(&schedule);
	return rc;
}

int openloop_follow(struct lane *lane)
{
	int rc = 0;

	lane->winding_down = true; /* it answers for as long as it is asked, whatever the flags say */
	while (!rc) {
		lane->goal = lane->received + 1;
		lane->noted = NULL;
		rc = lane->loops->sink(lane) ?: lane->loops->stream(lane);
	}
	return rc;
}
