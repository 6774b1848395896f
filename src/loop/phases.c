/* SPDX-License-Identifier: BSD-2-Clause */
/* The course of a run on one worker, for the end that leads and the end that follows. */
#include "loop/phases.h"

#include "loop/foreign.h"
#include "loop/open_loop.h"
#include "loop/pace.h"
#include "loop/sync.h"
#include "loop/walk.h"

enum { LOSSY_STARTS = 3, LOSSES_PER_TIMEOUT = 20, WARMUP_STAMP_EVERY = 16 };
#define SLOW_CLOCK_NS 200

/* All workers open the measured window together. */
static int meet(struct worker *worker, struct run *run)
{
	int rc = 0;

	for (run->warm_workers++; !rc && run->warm_workers < run->workers;)
		rc = worker_tick_over(worker);
	return rc;
}

/* The window ends when the follower says that it has everything, unless completions already mean that. */
static int lead_stream(struct worker *worker)
{
	int rc = 0;

	if (worker->cfg.peer_sends) {
		worker->sync_number++;
		for (int i = 0; i < (worker->cfg.lossy ? LOSSY_STARTS : 1) && !rc; i++)
			rc = sync_send(worker, every_queue(worker), worker->sync_number);
	}
	rc = rc ?: pace_stream(worker);
	return rc || !worker->cfg.fenced ? rc
					 : sync_exchange(worker, every_queue(worker), ++worker->sync_number);
}

/* After a loss, a sync message flushes any late answer, which would otherwise be taken for the next one's. */
static int lead_pings(struct worker *worker)
{
	uint64_t exchanges = 0, losses_in_a_row = 0;
	int rc;

	if (worker->cfg.lossy)
		worker_set_patience(worker, worker->cfg.settings->timeout_ns / LOSSES_PER_TIMEOUT);
	while ((rc = worker->loops->ping(worker)) == WORKER_GAVE_UP) {
		struct queue *queue = worker->turn;

		losses_in_a_row = worker->exchanges == exchanges ? losses_in_a_row + 1 : 1;
		exchanges = worker->exchanges;
		if (losses_in_a_row == LOSSES_PER_TIMEOUT)
			return fail(&worker->error, "nothing_delivered",
				    "check that packets of this size pass both ways",
				    "%d messages in a row were lost", LOSSES_PER_TIMEOUT);
		worker->lost++;
		worker->turn = queue->neighbour;
		rc = sync_exchange(worker, (struct queues){ queue, 1 }, MAX(queue->told, queue->heard) + 1);
		if (rc)
			break;
	}
	worker_set_patience(worker, UNSET);
	return rc;
}

static int lead(struct worker *worker, struct run *run, enum phase phase, struct window *window)
{
	run_give_work(worker, run, phase);
	run_open_window(worker, run, phase, window);
	int rc = worker->cfg.test == TEST_BW ? lead_stream(worker)
		 : worker->cfg.open_loop     ? open_loop_lead(worker)
					     : lead_pings(worker);

	rc = pace_close_window(worker, window, rc);
	return rc ?: run_settle(worker);
}

/* A follower that sends starts on the leader's sync message, and so inside the leader's window. */
static int follow_stream(struct worker *worker, struct run *run, enum phase phase)
{
	int rc = 0;

	if (worker->cfg.sends) {
		worker->sync_number++;
		rc = sync_wait(worker, every_queue(worker), worker->sync_number)
			     ?: sync_send(worker, every_queue(worker), worker->sync_number);
		if (rc)
			return rc;
		run_give_work(worker, run, phase);
		run_open_window(worker, run, phase, &(struct window){ 0 });
		rc = pace_stream(worker);
	}
	return rc ?: sync_wait(worker, every_queue(worker), ++worker->sync_number);
}

/* The wait for a link or a peer that has gone says nothing of the bandwidth before it. */
static void close_at_last_delivery(const struct worker *worker, struct window *window)
{
	uint64_t sent = worker->delivered.completed - worker->opened.completed;

	if (!sent) {
		window->bytes = 0;
	} else {
		window->bytes *= (double)sent / (double)window->sent;
		window->closed_ticks = worker->delivered.ticks;
	}
	window->sent = sent;
}

static int play_phase(struct worker *worker, struct run *run, enum phase phase, struct window *window)
{
	uint64_t completed = worker->completed, received = worker->received;
	double bytes = walk_bytes_completed(worker);
	int rc = worker->cfg.leads ? lead(worker, run, phase, window) : follow_stream(worker, run, phase);

	window->bytes = walk_bytes_completed(worker) - bytes;

	window->sent = worker->cfg.test == TEST_BW ? worker->completed - completed : worker->exchanges;
	window->received = worker->received - received;
	window->lost = worker->lost;
	window->whole = !rc;
	if (rc && worker->cfg.leads && worker->cfg.test == TEST_BW)
		close_at_last_delivery(worker, window);
	return rc || worker->cfg.leads ? rc : sync_send(worker, every_queue(worker), worker->sync_number);
}

/*
 * A clock that takes about as long as an exchange is read so seldom that it is under a tenth of a sample. The
 * warm-up's fastest sample tells how long an exchange is, since a pause can only spoil the others.
 */
static uint64_t choose_stamp_every(const struct worker *worker)
{
	double cost_ticks = (double)worker->clock_cost_ticks;

	if (worker->cfg.settings->stamp_every != UNSET)
		return worker->cfg.settings->stamp_every;
	if (!worker->hist->count || worker->cfg.open_loop || cost_ticks * worker->tick_ns < SLOW_CLOCK_NS)
		return 1;
	double exchange_ticks = MAX((double)worker->hist->min / WARMUP_STAMP_EVERY, 1);

	return cost_ticks < 0.75 * exchange_ticks ? 1 : (uint64_t)(10 * cost_ticks / exchange_ticks) + 1;
}

static int play_phases(struct worker *worker, struct run *run, struct window *window)
{
	struct window warmup = { 0 };

	worker->stamp_every = WARMUP_STAMP_EVERY;
	int rc = play_phase(worker, run, PHASE_WARMUP, &warmup);

	if (worker->hist)
		worker->stamp_every = choose_stamp_every(worker);
	worker_forget_samples(worker);
	rc = rc ?: worker->cfg.leads ? meet(worker, run) : 0;
	if (worker->cfg.leads && worker->cfg.first_queue == 0)
		run_set_timer(run, PHASE_WARMUP, 0); /* or it would wake the supervisor inside the window */
	rc = rc ?: play_phase(worker, run, PHASE_MEASURE, window);
	window->warmup = warmup.sent;
	return rc;
}

static int follow_pings(struct worker *worker)
{
	int rc = 0;

	worker->winding_down = true; /* it answers for as long as it is asked, whatever the flags say */
	for_each_queue(queue, worker)
		queue->left = UNSET;
	while (!rc && !(rc = worker->loops->pong(worker))) {
		struct queue *queue = worker->sync_arrival;

		worker->sync_arrival = NULL;
		if (queue->told != queue->heard)
			worker->turn = queue->neighbour;
		rc = sync_send(worker, (struct queues){ queue, 1 }, queue->heard);
	}
	return rc;
}

int phases_run(struct worker *worker, struct run *run, struct window *window)
{
	const struct test_config *cfg = &worker->cfg;
	int rc = 0;

	if (!cfg->syncs)
		return foreign_play(worker, run, window);
	*window = (struct window){ 0 };
	worker->sync_arrival = NULL;
	if (cfg->leads || cfg->fenced)
		rc = play_phases(worker, run, window);
	else if (cfg->sends)
		rc = cfg->open_loop ? open_loop_follow(worker) : follow_pings(worker);
	if (!rc && !cfg->leads)
		rc = sync_idle(worker);
	return rc < 0 ? -1 : 0;
}
