/* SPDX-License-Identifier: BSD-2-Clause */
/* The course of a run against a peer that knows nothing of sync messages. */
#include "loop/foreign.h"

#include "loop/pace.h"

#include <inttypes.h>

/* A lost message shows only as silence, so a counted run gives up before the supervisor would. */
static void expect_losses(struct worker *worker, const struct run *run)
{
	bool counted = run->work[PHASE_MEASURE].count != UNSET;

	worker_set_patience(worker,
			    worker->cfg.lossy && counted ? worker->cfg.settings->timeout_ns / 2 : UNSET);
}

static int receive_until(struct worker *worker, uint64_t goal)
{
	worker->goal = goal;
	int rc = worker->loops->sink(worker);

	worker->goal = UNSET;
	return rc;
}

/* Takes in the rest of the peer's count. Sets *@last_ticks to when the last message came. */
static int receive_all(struct worker *worker, const struct run *run, uint64_t before, struct window *window,
		       uint64_t *last_ticks)
{
	uint64_t count = run->work[PHASE_MEASURE].count;
	uint64_t goal = count == UNSET ? UNSET : before + count * worker->cfg.queues;

	expect_losses(worker, run);
	int rc = receive_until(worker, goal);

	*last_ticks = rdmm_clock_read(&worker->clock);
	window->received = worker->received - before;
	if (rc != WORKER_GAVE_UP)
		return rc;
	*last_ticks -= (uint64_t)((double)(rdmm_monotonic_ns() - worker->waiting_since_ns) /
				  rdmm_clock_tick_ns(&worker->clock));
	window->lost = goal - worker->received;
	return 0;
}

/* What has come by the time the clock starts is not counted, unless that is everything. */
static int receive_stream(struct worker *worker, struct run *run, struct window *window)
{
	uint64_t before = worker->received, started_ticks = rdmm_clock_read(&worker->clock);
	int rc = receive_until(worker, before + 1), found = 1;

	for (uint64_t backlog = (uint64_t)worker->cfg.recv_depth * worker->cfg.queues;
	     !rc && found && worker->received - before < backlog;)
		rc = (found = worker->loops->poll(worker)) < 0 ? -1 : 0;
	if (rc)
		return rc;
	uint64_t early = worker->received - before;

	run_open_window(worker, run, PHASE_MEASURE, window);
	rc = receive_all(worker, run, before, window, &window->closed_ticks);
	window->sent = window->received - early;
	if (!window->sent) {
		window->closed_ticks = window->opened_ticks;
		window->opened_ticks = started_ticks;
		window->sent = early;
	}
	return rc;
}

static int send_stream(struct worker *worker, struct run *run, struct window *window)
{
	uint64_t before = worker->received, completed = worker->completed, last_ticks;

	run_give_work(worker, run, PHASE_WARMUP);
	int rc = worker->loops->stream(worker);

	window->warmup = worker->completed - completed;
	if (rc)
		return rc;
	run_give_work(worker, run, PHASE_MEASURE);
	run_open_window(worker, run, PHASE_MEASURE, window);
	rc = pace_stream(worker);
	rc = pace_close_window(worker, window, rc);
	window->sent = worker->completed - completed - window->warmup;
	if (rc || !config_receives(&worker->cfg) || worker->winding_down)
		return rc;
	return receive_all(worker, run, before, window, &last_ticks);
}

/* The first exchange waits for the peer to start, and its post is cold: it says nothing of the fabric. */
static int meet_peer(struct worker *worker, struct window *window)
{
	if (!worker->cfg.leads)
		return worker->loops->await(worker);
	worker->turn->left = 1;
	int rc = worker->loops->ping(worker) ?: run_settle(worker);

	window->warmup = 1;
	return rc;
}

static int exchange(struct worker *worker, struct run *run, struct window *window)
{
	struct queue *queue = worker->turn;

	queue->serial = 0;
	worker->serial_lead = !worker->cfg.leads;
	worker->stamp_every = given_or(worker->cfg.settings->stamp_every, 1);
	expect_losses(worker, run);
	int rc = meet_peer(worker, window);

	if (rc)
		return rc;
	worker_forget_samples(worker);
	run_give_work(worker, run, PHASE_MEASURE);
	queue->left -= queue->left && queue->left != UNSET;
	run_open_window(worker, run, PHASE_MEASURE, window);
	rc = pace_pings(worker);
	window->closed_ticks = rdmm_clock_read(&worker->clock);
	window->sent = worker->exchanges;
	rc = rc ?: run_settle(worker);
	if (rc || worker->cfg.leads)
		return rc;
	queue->left = 1;
	return worker->loops->answer(worker) ?: run_settle(worker);
}

int foreign_play(struct worker *worker, struct run *run, struct window *window)
{
	const struct test_config *cfg = &worker->cfg;
	int rc = 0;

	*window = (struct window){ 0 };
	if (cfg->test == TEST_LAT && cfg->sends)
		rc = exchange(worker, run, window);
	else if (cfg->sends)
		rc = send_stream(worker, run, window);
	else if (config_receives(cfg))
		rc = receive_stream(worker, run, window);
	worker_set_patience(worker, UNSET);
	window->whole = !rc;
	if (rc == WORKER_GAVE_UP)
		return fail(&worker->error, "lost", "an unreliable transport does not send it again; try RC",
			    "a message was lost after %" PRIu64 " exchanges", worker->exchanges);
	return rc < 0 ? -1 : 0;
}
