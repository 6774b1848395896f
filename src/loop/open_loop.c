/* SPDX-License-Identifier: BSD-2-Clause */
/* Latency in an open loop. */
#include "loop/open_loop.h"

#include "loop/flags.h"
#include "loop/pace.h"
#include "loop/schedule.h"
#include "loop/slowest.h"

#include <stdlib.h>

/* Each QP has a ring of the times at which its unanswered messages were due. */
static uint64_t *due_at(const struct worker *worker, const struct queue *queue, uint64_t number)
{
	return &queue->dues[number & worker->due_mask];
}

static int take_answer(struct worker *worker, struct queue *queue)
{
	if (queue->answered == queue->asked)
		return fail(&worker->error, "protocol", NULL,
			    "the peer answered a message that was not sent");
	uint64_t now = rdmm_clock_read(&worker->clock);

	worker_record(worker, now - *due_at(worker, queue, queue->answered++), now);
	worker->exchanges++;
	worker_advance(worker, 1);
	return 0;
}

static int queue_answer(struct worker *worker, struct queue *queue)
{
	queue->left++;
	worker_make_ready(worker, queue);
	return 0;
}

int open_loop_start(struct worker *worker)
{
	const struct test_config *cfg = &worker->cfg;

	if (!cfg->leads) {
		worker->after_arrival = queue_answer;
		return 0;
	}
	size_t ring = 2ULL << (31 - __builtin_clz(cfg->depth));

	worker->scratch = calloc(ring * cfg->queues, sizeof *worker->scratch);
	if (!worker->scratch)
		return fail_memory(&worker->error);
	worker->due_mask = ring - 1;
	for_each_queue(queue, worker)
		queue->dues = worker->scratch + ring * queue_index(worker, queue);
	if (cfg->peer_sends)
		worker->after_arrival = take_answer;
	else
		worker->after_completion = take_answer;
	return 0;
}

/* Returns 1 if the message left, 0 if there is no room for it yet, or -1. */
static int post_due(struct worker *worker, struct queue *queue, uint64_t due_ticks)
{
	if (queue->asked - queue->answered >= worker->cfg.depth || queue->inflight >= worker->cfg.depth)
		return 0;
	int posted = worker->loops->post(worker, queue);

	if (posted > 0)
		*due_at(worker, queue, queue->asked++) = due_ticks;
	return posted;
}

static bool has_more(const struct worker *worker, const struct schedule *schedule)
{
	return !worker->winding_down && !schedule_is_over(schedule);
}

int open_loop_lead(struct worker *worker)
{
	struct schedule schedule = schedule_start(worker);
	uint64_t asked = worker->exchanges;
	int rc = 0;

	while (!rc && (has_more(worker, &schedule) || asked != worker->exchanges)) {
		uint64_t due = schedule_due(&schedule);
		int posted = 0;

		if (asked == worker->exchanges)
			rc = pace_wait(worker, due);
		if (!rc && has_more(worker, &schedule) && rdmm_clock_read(&worker->clock) >= due)
			posted = post_due(worker, worker->turn, due);
		if (posted > 0) {
			asked++;
			worker->turn = worker->turn->neighbour;
			schedule_step(&schedule);
		}
		if (!rc)
			rc = posted < 0 ? -1 : worker_poll_once(worker);
	}
	worker->period_ends_ticks = schedule_end(&schedule);
	return rc;
}

int open_loop_follow(struct worker *worker)
{
	worker->winding_down = true; /* it answers for as long as it is asked, whatever the flags say */
	do {
		worker->goal = worker->received + 1;
		worker->sync_arrival = NULL;
	} while (!worker->loops->sink(worker) && !worker->loops->stream(worker));
	return -1;
}
