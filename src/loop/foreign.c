/* SPDX-License-Identifier: BSD-2-Clause */
/* The course of a run against a peer that knows nothing of notes. */
#include "loop/foreign.h"

#include "loop/pace.h"

#include <inttypes.h>

/* A lost message shows only as silence, so a counted run gives up before the supervisor would. */
static void expect_losses(struct lane *lane, const struct run *run)
{
	bool counted = run->work[PHASE_MEASURE].count != UNSET;

	lane_set_patience(lane, lane->shape.lossy && counted ? lane->shape.settings->timeout_ns / 2 : UNSET);
}

static int receive_until(struct lane *lane, uint64_t goal)
{
	lane->goal = goal;
	int rc = lane->loops->sink(lane);

	lane->goal = UNSET;
	return rc;
}

/* Takes in the rest of the peer's count. Sets *@last_ticks to when the last message came. */
static int receive_all(struct lane *lane, const struct run *run, uint64_t before, struct window *window,
		       uint64_t *last_ticks)
{
	uint64_t count = run->work[PHASE_MEASURE].count;
	uint64_t goal = count == UNSET ? UNSET : before + count * lane->shape.queues;

	expect_losses(lane, run);
	int rc = receive_until(lane, goal);

	*last_ticks = rdmm_clock_read(&lane->clock);
	window->received = lane->received - before;
	if (rc != LANE_GAVE_UP)
		return rc;
	*last_ticks -= (uint64_t)((double)(rdmm_monotonic_ns() - lane->waiting_since_ns) /
				  rdmm_clock_tick_ns(&lane->clock));
	window->lost = goal - lane->received;
	return 0;
}

/* What has come by the time the clock starts is not counted, unless that is everything. */
static int receive_stream(struct lane *lane, struct run *run, struct window *window)
{
	uint64_t before = lane->received, started_ticks = rdmm_clock_read(&lane->clock);
	int rc = receive_until(lane, before + 1), found = 1;

	for (uint64_t backlog = (uint64_t)lane->shape.recv_depth * lane->shape.queues;
	     !rc && found && lane->received - before < backlog;)
		rc = (found = lane->loops->poll(lane)) < 0 ? -1 : 0;
	if (rc)
		return rc;
	uint64_t early = lane->received - before;

	run_open_window(lane, run, PHASE_MEASURE, window);
	rc = receive_all(lane, run, before, window, &window->closed_ticks);
	window->sent = window->received - early;
	if (!window->sent) {
		window->closed_ticks = window->opened_ticks;
		window->opened_ticks = started_ticks;
		window->sent = early;
	}
	return rc;
}

static int send_stream(struct lane *lane, struct run *run, struct window *window)
{
	uint64_t before = lane->received, completed = lane->completed, last_ticks;

	run_give_work(lane, run, PHASE_WARMUP);
	int rc = lane->loops->stream(lane);

	window->warmup = lane->completed - completed;
	if (rc)
		return rc;
	run_give_work(lane, run, PHASE_MEASURE);
	run_open_window(lane, run, PHASE_MEASURE, window);
	rc = pace_stream(lane);
	rc = pace_close_window(lane, window, rc);
	window->sent = lane->completed - completed - window->warmup;
	if (rc || !shape_receives(&lane->shape) || lane->winding_down)
		return rc;
	return receive_all(lane, run, before, window, &last_ticks);
}

/* The first exchange waits for the peer to start, and its post is cold: it says nothing of the fabric. */
static int meet_peer(struct lane *lane, struct window *window)
{
	if (!lane->shape.leads)
		return lane->loops->await(lane);
	lane->turn->left = 1;
	int rc = lane->loops->ping(lane) ?: run_settle(lane);

	window->warmup = 1;
	return rc;
}

static int exchange(struct lane *lane, struct run *run, struct window *window)
{
	struct queue *queue = lane->turn;

	queue->serial = 0;
	lane->serial_lead = !lane->shape.leads;
	lane->stamp_every = given_or(lane->shape.settings->stamp_every, 1);
	expect_losses(lane, run);
	int rc = meet_peer(lane, window);

	if (rc)
		return rc;
	lane_forget_samples(lane);
	run_give_work(lane, run, PHASE_MEASURE);
	queue->left -= queue->left && queue->left != UNSET;
	run_open_window(lane, run, PHASE_MEASURE, window);
	rc = pace_pings(lane);
	window->closed_ticks = rdmm_clock_read(&lane->clock);
	window->sent = lane->exchanges;
	rc = rc ?: run_settle(lane);
	if (rc || lane->shape.leads)
		return rc;
	queue->left = 1;
	return lane->loops->answer(lane) ?: run_settle(lane);
}

int foreign_play(struct lane *lane, struct run *run, struct window *window)
{
	const struct shape *shape = &lane->shape;
	int rc = 0;

	*window = (struct window){ 0 };
	if (shape->test == TEST_LAT && shape->sends)
		rc = exchange(lane, run, window);
	else if (shape->sends)
		rc = send_stream(lane, run, window);
	else if (shape_receives(shape))
		rc = receive_stream(lane, run, window);
	lane_set_patience(lane, UNSET);
	window->whole = !rc;
	if (rc == LANE_GAVE_UP)
		return fail(&lane->error, "lost", "an unreliable transport does not send it again; try RC",
			    "a message was lost after %" PRIu64 " exchanges", lane->exchanges);
	return rc < 0 ? -1 : 0;
}
