/* SPDX-License-Identifier: BSD-2-Clause */
/* The phases of a run on one worker, for each part that an end can have in it. */
#include "loop/phases.h"

#include "loop/open_loop.h"
#include "loop/pace.h"
#include "loop/sync.h"
#include "loop/walk.h"

#include <inttypes.h>

enum { LOSSY_STARTS = 3, LOSSES_PER_TIMEOUT = 20, WARMUP_STAMP_EVERY = 16 };
#define SLOW_CLOCK_NS 200

/* Without sync messages a loss is only silence, so a counted run gives up before the supervisor would. */
static void expect_losses(struct worker *worker, const struct run *run)
{
	if (!worker->cfg.syncs && worker->cfg.lossy && run->work[PHASE_MEASURE].count != UNSET)
		worker_limit_waits(worker, worker->cfg.settings->timeout_ns / 2);
}

/* The window ends when the follower says that it has everything, unless completions already mean that. */
static int time_stream(struct worker *worker)
{
	const struct test_config *cfg = &worker->cfg;

	if (!cfg->syncs && worker->warming)
		return worker->loops->stream(worker);
	if (cfg->syncs && cfg->peer_sends) {
		worker->sync_number++;
		for (int i = 0; i < (cfg->lossy ? LOSSY_STARTS : 1); i++)
			if (sync_send(worker, every_queue(worker), worker->sync_number))
				return -1;
	}
	if (pace_stream(worker))
		return -1;
	return cfg->fenced ? sync_exchange(worker, every_queue(worker), ++worker->sync_number) : 0;
}

/* After a loss, a sync message flushes any late answer, which would otherwise be taken for the next one's. */
static int time_lossy_pings(struct worker *worker)
{
	uint64_t exchanges = 0, losses_in_a_row = 0;

	worker_limit_waits(worker, worker->cfg.settings->timeout_ns / LOSSES_PER_TIMEOUT);
	while (pace_pings(worker)) {
		struct queue *queue = worker->turn;

		if (!worker_timed_out(worker))
			return -1;
		losses_in_a_row = worker->exchanges == exchanges ? losses_in_a_row + 1 : 1;
		exchanges = worker->exchanges;
		if (losses_in_a_row == LOSSES_PER_TIMEOUT)
			return fail(&worker->error, "nothing_delivered",
				    "check that packets of this size pass both ways",
				    "%d messages in a row were lost", LOSSES_PER_TIMEOUT);
		worker->lost++;
		worker->turn = queue->neighbour;
		if (sync_exchange(worker, (struct queues){ queue, 1 },
				  MAX(queue->sync_sent, queue->sync_seen) + 1))
			return -1;
	}
	worker_limit_waits(worker, UNSET);
	return 0;
}

static int time_traffic(struct worker *worker)
{
	if (worker->cfg.test == TEST_BW)
		return time_stream(worker);
	if (worker->cfg.open_loop)
		return open_loop_lead(worker);
	return worker->cfg.lossy && worker->cfg.syncs ? time_lossy_pings(worker) : pace_pings(worker);
}

static int time_phase(struct worker *worker, struct run *run, enum phase phase, struct window *window)
{
	struct queue *queue = worker->turn;

	run_give_work(worker, run, phase);
	if (!worker->cfg.syncs && config_pings(&worker->cfg) && queue->left && queue->left != UNSET)
		queue->left--; /* for first_exchange() */
	run_open_window(worker, run, phase, window);
	int rc = time_traffic(worker);

	window->closed_ticks = rdmm_clock_read(&worker->clock);
	if (rc || pace_finish_period(worker, window))
		return -1;
	return worker_drain(worker);
}

/* A follower that sends starts on the leader's sync message, and so inside the leader's window. */
static int follow_stream(struct worker *worker, struct run *run, enum phase phase)
{
	struct queues all = every_queue(worker);

	if (worker->cfg.sends) {
		worker->sync_number++;
		if (sync_wait(worker, all, worker->sync_number) ||
		    sync_send(worker, all, worker->sync_number))
			return -1;
		run_give_work(worker, run, phase);
		run_open_window(worker, run, phase, &(struct window){ 0 });
		if (pace_stream(worker))
			return -1;
	}
	return sync_wait(worker, all, ++worker->sync_number);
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

static int run_phase(struct worker *worker, struct run *run, enum phase phase, struct window *window)
{
	const struct test_config *cfg = &worker->cfg;
	uint64_t completed = worker->completed, received = worker->received;
	double bytes = walk_bytes_completed(worker);
	int rc = cfg->times ? time_phase(worker, run, phase, window) : follow_stream(worker, run, phase);

	window->bytes = walk_bytes_completed(worker) - bytes;
	window->sent = cfg->test == TEST_BW ? worker->completed - completed : worker->exchanges;
	window->received = worker->received - received;
	window->lost = worker->lost;
	window->whole = !rc;
	if (rc && cfg->times && cfg->test == TEST_BW)
		close_at_last_delivery(worker, window);
	return rc || cfg->times ? rc : sync_send(worker, every_queue(worker), worker->sync_number);
}

/* The warm-up of a ping-pong without sync messages. It waits for the peer to start, and its post is cold. */
static int first_exchange(struct worker *worker, const struct run *run, struct window *warmup)
{
	worker->turn->serial = 0;
	worker->serial_lead = !worker->cfg.leads;
	expect_losses(worker, run);
	if (!worker->cfg.leads)
		return worker->loops->await(worker);
	warmup->sent = worker->turn->left = 1;
	return worker->loops->ping(worker) ? -1 : worker_drain(worker);
}

/*
 * A clock that takes about as long as an exchange is read so seldom that it is under a tenth of a sample. The
 * warm-up's fastest sample tells how long an exchange is, since a pause can only lengthen the others.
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

/* All workers open the measured window together. */
static int await_other_workers(struct worker *worker, struct run *run)
{
	for (run->warm_workers++; run->warm_workers < run->workers;)
		if (worker_poll_once(worker))
			return -1;
	/* Or the timer would wake the supervisor inside the window. */
	if (worker->cfg.first_queue == 0)
		run_set_timer(run, PHASE_WARMUP, 0);
	return 0;
}

static int run_both_phases(struct worker *worker, struct run *run, struct window *window)
{
	bool unsynced_pings = !worker->cfg.syncs && config_pings(&worker->cfg);
	struct window warmup = { 0 };

	worker->stamp_every = WARMUP_STAMP_EVERY;
	int rc = unsynced_pings ? first_exchange(worker, run, &warmup)
				: run_phase(worker, run, PHASE_WARMUP, &warmup);

	window->warmup = warmup.sent;
	if (worker->hist) {
		atomic_compare_exchange_strong(&run->stamp_every, &(uint64_t){ 0 },
					       choose_stamp_every(worker));
		worker->stamp_every = run->stamp_every;
	}
	worker_forget_samples(worker);
	if (rc || (worker->cfg.times && await_other_workers(worker, run)))
		return -1;
	return run_phase(worker, run, PHASE_MEASURE, window);
}

static int follow_pings(struct worker *worker)
{
	worker->winding_down = true; /* it answers for as long as it is asked, whatever the flags say */
	worker_give_each(worker, UNSET);
	while (!worker->loops->pong(worker)) {
		struct queue *queue = worker->sync_arrival;

		worker->sync_arrival = NULL;
		if (queue->sync_sent != queue->sync_seen)
			worker->turn = queue->neighbour;
		if (sync_send(worker, (struct queues){ queue, 1 }, queue->sync_seen))
			break;
	}
	return -1;
}

static int run_synced(struct worker *worker, struct run *run, struct window *window)
{
	const struct test_config *cfg = &worker->cfg;

	if (cfg->leads)
		return run_both_phases(worker, run, window);
	if (cfg->test == TEST_LAT && cfg->sends)
		return cfg->open_loop ? open_loop_follow(worker) : follow_pings(worker);
	if (cfg->fenced && run_both_phases(worker, run, window))
		return -1;
	return sync_idle(worker);
}

static int receive_until(struct worker *worker, uint64_t goal)
{
	worker->goal = goal;
	int rc = worker->loops->sink(worker);

	worker->goal = UNSET;
	return rc;
}

/* Takes in the rest of the peer's count. Sets *@last_ticks to when the last message came. */
static int receive_rest(struct worker *worker, const struct run *run, uint64_t before, struct window *window,
			uint64_t *last_ticks)
{
	uint64_t count = run->work[PHASE_MEASURE].count;
	uint64_t goal = count == UNSET ? UNSET : before + count * worker->cfg.queues;

	expect_losses(worker, run);
	int rc = receive_until(worker, goal);

	*last_ticks = rdmm_clock_read(&worker->clock);
	window->received = worker->received - before;
	if (!worker_timed_out(worker))
		return rc;
	*last_ticks -= (uint64_t)((double)(rdmm_monotonic_ns() - worker->waiting_since_ns) /
				  rdmm_clock_tick_ns(&worker->clock));
	window->lost = goal - worker->received;
	return 0;
}

/* What has come by the time the clock starts is not counted, unless that is everything. */
static int time_arrivals(struct worker *worker, struct run *run, struct window *window)
{
	uint64_t before = worker->received, started_ticks = rdmm_clock_read(&worker->clock);
	uint64_t backlog = (uint64_t)worker->cfg.recv_depth * worker->cfg.queues;
	int found = receive_until(worker, before + 1) ? -1 : 1;

	while (found > 0 && worker->received - before < backlog)
		found = worker->loops->poll(worker);
	if (found < 0)
		return -1;
	uint64_t early = worker->received - before;

	run_open_window(worker, run, PHASE_MEASURE, window);
	int rc = receive_rest(worker, run, before, window, &window->closed_ticks);

	window->sent = window->received - early;
	if (!window->sent) {
		window->closed_ticks = window->opened_ticks;
		window->opened_ticks = started_ticks;
		window->sent = early;
	}
	return rc;
}

static int run_unsynced(struct worker *worker, struct run *run, struct window *window)
{
	const struct test_config *cfg = &worker->cfg;
	uint64_t before = worker->received;

	if (!cfg->sends)
		return config_receives(cfg) ? time_arrivals(worker, run, window) : 0;
	if (run_both_phases(worker, run, window))
		return -1;
	if (cfg->test == TEST_BW && config_receives(cfg) && !worker->winding_down)
		return receive_rest(worker, run, before, window, &(uint64_t){ 0 });
	if (cfg->test == TEST_BW || cfg->leads)
		return 0;
	/* The follower of a ping-pong still owes the last answer. */
	worker->turn->left = 1;
	return worker->loops->answer(worker) ? -1 : worker_drain(worker);
}

int phases_run(struct worker *worker, struct run *run, struct window *window)
{
	*window = (struct window){ 0 };
	worker->sync_arrival = NULL;
	if (worker->cfg.syncs)
		run_synced(worker, run, window);
	else
		window->whole = !run_unsynced(worker, run, window);
	worker_limit_waits(worker, UNSET);
	if (worker_timed_out(worker))
		return fail(&worker->error, "lost", "an unreliable transport does not send it again; try RC",
			    "a message was lost after %" PRIu64 " exchanges", worker->exchanges);
	return error_held(&worker->error) ? -1 : 0;
}
