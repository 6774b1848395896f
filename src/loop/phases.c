/* SPDX-License-Identifier: BSD-2-Clause */
/* The course of a run on one lane, for the end that leads and the end that follows. */
#include "loop/phases.h"

#include "loop/open_loop.h"
#include "loop/pace.h"
#include "loop/sync.h"
#include "loop/walk.h"

enum { LOSSY_STARTS = 3, LOSSES_PER_TIMEOUT = 20, WARMUP_STAMP_EVERY = 16 };
#define SLOW_CLOCK_NS 200

/* All lanes open the measured window together. */
static int meet(struct lane *lane, struct run *run)
{
	int rc = 0;

	for (run->warm_lanes++; !rc && run->warm_lanes < run->lanes;)
		rc = lane_tick_over(lane);
	return rc;
}

/* The window ends when the follower says that it has everything, unless completions already mean that. */
static int lead_stream(struct lane *lane)
{
	int rc = 0;

	if (lane->shape.peer_sends) {
		lane->notes++;
		for (int i = 0; i < (lane->shape.lossy ? LOSSY_STARTS : 1) && !rc; i++)
			rc = notes_tell(lane, every_queue(lane), lane->notes);
	}
	rc = rc ?: pace_stream(lane);
	return rc || !lane->shape.fenced ? rc : notes_ask(lane, every_queue(lane), ++lane->notes);
}

/* After a loss, a note flushes any late answer, which would otherwise be taken for the next one's. */
static int lead_pings(struct lane *lane)
{
	uint64_t exchanges = 0, losses_in_a_row = 0;
	int rc;

	if (lane->shape.lossy)
		lane_set_patience(lane, lane->shape.settings->timeout_ns / LOSSES_PER_TIMEOUT);
	while ((rc = lane->loops->ping(lane)) == LANE_GAVE_UP) {
		struct queue *queue = lane->turn;

		losses_in_a_row = lane->exchanges == exchanges ? losses_in_a_row + 1 : 1;
		exchanges = lane->exchanges;
		if (losses_in_a_row == LOSSES_PER_TIMEOUT)
			return fail(&lane->error, "nothing_delivered",
				    "check that packets of this size pass both ways",
				    "%d messages in a row were lost", LOSSES_PER_TIMEOUT);
		lane->lost++;
		lane->turn = queue->neighbour;
		rc = notes_ask(lane, (struct queues){ queue, 1 }, MAX(queue->told, queue->heard) + 1);
		if (rc)
			break;
	}
	lane_set_patience(lane, UNSET);
	return rc;
}

static int lead(struct lane *lane, struct run *run, enum phase phase, struct window *window)
{
	run_give_work(lane, run, phase);
	run_open_window(lane, run, phase, window);
	int rc = lane->shape.test == TEST_BW ? lead_stream(lane)
		 : lane->shape.open_loop     ? openloop_lead(lane)
					     : lead_pings(lane);

	rc = pace_close_window(lane, window, rc);
	return rc ?: run_settle(lane);
}

/* A follower that sends starts on the leader's note, and so inside the leader's window. */
static int follow_stream(struct lane *lane, struct run *run, enum phase phase)
{
	int rc = 0;

	if (lane->shape.sends) {
		lane->notes++;
		rc = notes_await(lane, every_queue(lane), lane->notes)
			     ?: notes_tell(lane, every_queue(lane), lane->notes);
		if (rc)
			return rc;
		run_give_work(lane, run, phase);
		run_open_window(lane, run, phase, &(struct window){ 0 });
		rc = pace_stream(lane);
	}
	return rc ?: notes_await(lane, every_queue(lane), ++lane->notes);
}

/* The wait for a link or a peer that has gone says nothing of the bandwidth before it. */
static void close_at_last_delivery(const struct lane *lane, struct window *window)
{
	uint64_t sent = lane->delivered.completed - lane->opened.completed;

	if (!sent) {
		window->bytes = 0;
	} else {
		window->bytes *= (double)sent / (double)window->sent;
		window->closed_ticks = lane->delivered.ticks;
	}
	window->sent = sent;
}

static int play_phase(struct lane *lane, struct run *run, enum phase phase, struct window *window)
{
	uint64_t completed = lane->completed, received = lane->received;
	double bytes = walk_bytes_completed(lane);
	int rc = lane->shape.leads ? lead(lane, run, phase, window) : follow_stream(lane, run, phase);

	window->bytes = walk_bytes_completed(lane) - bytes;

	window->sent = lane->shape.test == TEST_BW ? lane->completed - completed : lane->exchanges;
	window->received = lane->received - received;
	window->lost = lane->lost;
	window->whole = !rc;
	if (rc && lane->shape.leads && lane->shape.test == TEST_BW)
		close_at_last_delivery(lane, window);
	return rc || lane->shape.leads ? rc : notes_tell(lane, every_queue(lane), lane->notes);
}

/*
 * A clock that takes about as long as an exchange is read so seldom that it is under a tenth of a sample. The
 * warm-up's fastest sample tells how long an exchange is, since a pause can only spoil the others.
 */
static uint64_t choose_stamp_every(const struct lane *lane)
{
	double cost_ticks = (double)lane->clock_cost_ticks;

	if (lane->shape.settings->stamp_every != UNSET)
		return lane->shape.settings->stamp_every;
	if (!lane->hist->count || lane->shape.open_loop || cost_ticks * lane->tick_ns < SLOW_CLOCK_NS)
		return 1;
	double exchange_ticks = MAX((double)lane->hist->min / WARMUP_STAMP_EVERY, 1);

	return cost_ticks < 0.75 * exchange_ticks ? 1 : (uint64_t)(10 * cost_ticks / exchange_ticks) + 1;
}

static int play_phases(struct lane *lane, struct run *run, struct window *window)
{
	struct window warmup = { 0 };

	lane->stamp_every = WARMUP_STAMP_EVERY;
	int rc = play_phase(lane, run, PHASE_WARMUP, &warmup);

	if (lane->hist)
		lane->stamp_every = choose_stamp_every(lane);
	lane_forget_samples(lane);
	rc = rc ?: lane->shape.leads ? meet(lane, run) : 0;
	if (lane->shape.leads && lane->shape.first_queue == 0)
		run_set_timer(run, PHASE_WARMUP, 0); /* or it would wake the supervisor inside the window */
	rc = rc ?: play_phase(lane, run, PHASE_MEASURE, window);
	window->warmup = warmup.sent;
	return rc;
}

static int follow_pings(struct lane *lane)
{
	int rc = 0;

	lane->winding_down = true; /* it answers for as long as it is asked, whatever the flags say */
	for_each_queue(queue, lane)
		queue->left = UNSET;
	while (!rc && !(rc = lane->loops->pong(lane))) {
		struct queue *queue = lane->noted;

		lane->noted = NULL;
		if (queue->told != queue->heard)
			lane->turn = queue->neighbour;
		rc = notes_tell(lane, (struct queues){ queue, 1 }, queue->heard);
	}
	return rc;
}

int script_play(struct lane *lane, struct run *run, struct window *window)
{
	const struct shape *shape = &lane->shape;
	int rc = 0;

	*window = (struct window){ 0 };
	lane->noted = NULL;
	if (shape->leads || shape->fenced)
		rc = play_phases(lane, run, window);
	else if (shape->sends)
		rc = shape->open_loop ? openloop_follow(lane) : follow_pings(lane);
	if (!rc && !shape->leads)
		rc = notes_linger(lane);
	return rc < 0 ? -1 : 0;
}
