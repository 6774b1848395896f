/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0 speaks to each rank alone, never by a collective, so that it knows which one is missing. */
#include "cluster/coordinator.h"

#include "cluster/mpi.h"
#include "cluster/turn_jobs.h"
#include "host/process.h"
#include "result/result.h"
#include "result/usage.h"
#include "util/json.h"

#include <stdlib.h>
#include <string.h>

#define WATCH_NS (100 * MILLISECOND)
#define START_NS (2 * MILLISECOND)
#define MAX_SEND_NS (50 * MICROSECOND) /* any longer, and rank 0 was kept from running */

enum { TRIES_PER_TURN = 3 };

/* Counters are most of what rank 0 would have to read, so the ranks add them up for so many turns. */
enum { TURNS_PER_COUNTERS = 128 };

/*
 * A link is given up once the others have waited a part of the time-out, and so many times as long as they
 * took themselves. A slow link connects as fast as any, but takes longer to drain.
 */
enum { CONNECT_PATIENCE = 3, RUN_PATIENCE = 12, TIMEOUT_PER_PATIENCE = 10 };

static uint64_t silence_limit_ns(const struct coordinator *c)
{
	return RANK_SILENT_TIMEOUTS * c->request->settings.timeout_ns;
}

/* Returns the next message for the coordinator, or NULL after @wait_ns or on a signal at any rank. */
static json_t *receive(struct coordinator *c, uint64_t wait_ns, int *from, struct error *err)
{
	uint64_t now_ns = rank_awake_ns(c->rank);

	if (now_ns >= c->heartbeat_ns) {
		/* A lost rank that has come back must hear us too, or it would end the job. */
		for (int rank = 1; rank < c->rank->count; rank++)
			if (now_ns - c->states[rank].heard_ns < silence_limit_ns(c))
				mpi_send(rank, "alive", NULL);
		c->heartbeat_ns = now_ns + c->request->settings.timeout_ns;
	}
	json_t *message = rank_poll(c->rank, now_ns + wait_ns, from);

	if (message)
		c->states[*from].heard_ns = rank_awake_ns(c->rank);
	if (message_is(message, "stop"))
		error_set(err, "interrupted", NULL, "interrupted by SIG%.10s", text_at(message, "signal"));
	return message;
}

/* It would not understand "bye" either, so the job is ended as if it were lost. */
static int fail_other_release(struct coordinator *c, int rank, const char *host, struct error *err)
{
	c->lost_any = true;
	error_set(err, "protocol", "install the same release of rdmameter on every host",
		  "rank %d on %.64s has another release of rdmameter than rank 0", rank, host);
	return error_in_step(err, "hello");
}

static int gather_host_infos(struct coordinator *c, json_t *host_infos, struct error *err)
{
	uint64_t until_ns = rank_awake_ns(c->rank) + silence_limit_ns(c);
	int from, missing = 0;

	for (int rank = 0; rank < c->rank->count; rank++)
		json_array_append_new(host_infos, json_null());
	while (missing < c->rank->count && !error_held(err)) {
		json_auto_t *message = receive(c, WATCH_NS, &from, err);

		if (*text_at(message, "host") && integer_at(message, "protocol") != RANK_PROTOCOL)
			return fail_other_release(c, from, text_at(message, "host"), err);
		if (message_is(message, "host_info"))
			json_array_set(host_infos, from, message);
		while (json_is_object(json_array_get(host_infos, missing)))
			missing++;
		if (missing < c->rank->count && rank_awake_ns(c->rank) >= until_ns) {
			c->lost_any = true;
			error_set(err, "peer_silent", "keep MPI on a network that works, or raise --timeout",
				  "rank %d has not answered through MPI", missing);
			error_in_step(err, "hello");
		}
	}
	return error_held(err) ? -1 : 0;
}

int coordinator_open(struct coordinator *c, struct rank *rank, const struct cluster_request *request,
		     struct error *err)
{
	*c = (struct coordinator){ rank, request, .states = new_array(rank->count, struct rank_state) };
	for (int other = 0; other < rank->count; other++)
		c->states[other].heard_ns = rank_awake_ns(rank);
	json_auto_t *host_infos = json_array();

	if (gather_host_infos(c, host_infos, err))
		return -1;
	TEXT_COPY(c->host, text_at(json_array_get(host_infos, 0), "host"));
	if (layout_open(&c->layout, host_infos, &request->settings, err))
		return -1;
	c->budget = cpu_budget_plan(&c->layout, request);
	c->layout.rails_at_once = c->budget.rails_at_once;
	c->layout.latency_links_at_once = c->budget.latency_links_at_once;
	c->described = new_array((size_t)request->flow_count * c->layout.size, uint64_t);
	return 0;
}

void coordinator_close(struct coordinator *c)
{
	layout_close(&c->layout);
	free(c->connecting.links);
	free(c->described);
	for (int rank = 0; rank < c->rank->count; rank++)
		free(c->states[rank].jobs.data);
	free(c->states);
}

static void stop_awaiting(struct coordinator *c, struct rank_state *state)
{
	c->awaited -= state->awaited;
	state->awaited = false;
}

static void take_readings(struct coordinator *c, const json_t *message, struct error *err)
{
	const json_t *all_details = json_object_get(message, "details");
	struct records records = records_of(message);
	struct reading_record record;

	for (size_t i = 0; records_take(&records, &record, sizeof record); i++) {
		json_t *details = json_array_get(all_details, i);
		const char *code = text_at(json_object_get(details, "error"), "code");
		size_t id = record.id;

		if (id >= c->reading_count || c->readings[id].cell != CELL_UNTRIED)
			continue;
		c->readings[id] = (struct link_reading){ record.cell, record.seconds, json_incref(details),
							 record.starved };
		c->any_worked |= c->readings[id].cell > 0;
		c->unsupported |= strcmp(code, "unsupported") == 0;
		/* A launcher's signal may reach the link processes first, and says nothing of their link. */
		if (strcmp(code, "interrupted") == 0 || strcmp(code, "peer_stopped") == 0)
			error_set(err, "interrupted", NULL, "interrupted by a signal");
	}
}

static void take_message(struct coordinator *c, const json_t *message, struct rank_state *state,
			 struct error *err)
{
	json_int_t serial = integer_at(message, "serial");

	if (message_is(message, "ready") && serial == c->connecting.serial) {
		state->ready = true;
		if (serial == c->serial)
			stop_awaiting(c, state);
	}
	if (message_is(message, "done") && serial == c->serial && state->awaited) {
		take_readings(c, message, err);
		json_array_extend(c->counters, json_object_get(message, "counters"));
		state->paused = flag_at(message, "paused");
		c->disturbed |= state->paused;
		stop_awaiting(c, state);
	}
}

/* If most fall silent together, the fault is likelier here, or in the network that MPI uses. */
static int check_most_answer(struct coordinator *c, uint64_t now_ns, struct error *err)
{
	int others = 0, silent = 0;

	for (struct rank_state *state = c->states + 1; state < c->states + c->rank->count; state++) {
		others += !state->lost;
		silent += !state->lost && now_ns - state->heard_ns > silence_limit_ns(c) / 2;
	}
	if (2 * silent <= others)
		return 0;
	return fail(err, "peer_silent", "check those hosts, and the network that MPI uses",
		    "rank 0 on %s no longer hears from %d of the %d other ranks", c->host, silent, others);
}

static void look_for_lost(struct coordinator *c, struct error *err)
{
	uint64_t now_ns = rank_awake_ns(c->rank);

	for (struct rank_state *state = c->states + 1; state < c->states + c->rank->count; state++) {
		if (!state->awaited || now_ns - state->heard_ns <= silence_limit_ns(c))
			continue;
		c->lost_any = true;
		if (check_most_answer(c, now_ns, err))
			return;
		c->disturbed = state->lost = true;
		stop_awaiting(c, state);
	}
}

static void send_give_up(struct coordinator *c)
{
	for (int rank = 0; rank < c->rank->count; rank++) {
		if (!c->states[rank].awaited)
			continue;
		mpi_send(rank, "give_up", json_pack("{sI}", "serial", c->serial));
		c->states[rank].gave_up_serial = c->serial;
	}
}

/*
 * Waits for the ranks that are awaited, of the turn's @ranks. Unless @patience is 0, links that keep half of
 * them waiting for long are given up. Links that failed at once do not show how long a run takes.
 */
static void await_ranks(struct coordinator *c, size_t ranks, unsigned patience, struct error *err)
{
	uint64_t began_ns = rank_awake_ns(c->rank), give_up_ns = UNSET, watch_ns = 0;
	uint64_t least_ns = MAX(RANK_PATIENCE_NS, c->request->settings.timeout_ns / TIMEOUT_PER_PATIENCE);
	int from;

	while (c->awaited && !error_held(err)) {
		json_auto_t *message = receive(c, WATCH_NS, &from, err);
		uint64_t now_ns = rank_awake_ns(c->rank);

		if (message)
			take_message(c, message, &c->states[from], err);
		if (patience && 2 * c->awaited <= ranks && (!c->started || c->any_worked)) {
			give_up_ns = now_ns + least_ns + patience * (now_ns - began_ns);
			patience = 0;
		}
		if (now_ns >= give_up_ns) {
			send_give_up(c);
			give_up_ns = UNSET;
		}
		if (now_ns >= watch_ns) {
			look_for_lost(c, err);
			watch_ns = now_ns + WATCH_NS;
		}
	}
}

/* Awaits each rank of the turn that is connecting, or only each that is not ready. Returns how many it has.
 */
static size_t expect_ranks(struct coordinator *c, bool only_unready)
{
	size_t ranks = 0;

	c->awaited = 0;
	for (struct rank_state *state = c->states; state < c->states + c->rank->count; state++) {
		state->connecting &= !state->lost;
		state->awaited = state->connecting && !(only_unready && state->ready);
		c->awaited += state->awaited;
		ranks += state->connecting;
	}
	return ranks;
}

/* Telling a thousand ranks takes half as long as a window, so the first are told to wait for the last. */
static void send_go(struct coordinator *c, const struct link_turn *turn)
{
	const struct link_turn *next = turn->retest ? NULL : turn->next;

	for (size_t id = 0; next && id < next->count; id++)
		rank_of(c, next->links[id].hop.from)->in_next = rank_of(c, next->links[id].hop.to)->in_next =
			true;
	uint64_t began_ns = rdmm_monotonic_ns();
	size_t left = c->awaited;

	for (int rank = c->rank->count; rank--;) {
		struct rank_state *state = &c->states[rank];
		bool counters = !state->in_next || (c->serial + rank) % TURNS_PER_COUNTERS == 0;

		if (state->awaited)
			mpi_send(rank, "go",
				 json_pack("{sI sb}", "in_ns", (json_int_t)--left * (json_int_t)c->send_ns,
					   "counters", counters));
		state->connecting = state->paused = state->in_next = false;
	}
	c->send_ns = MIN((rdmm_monotonic_ns() - began_ns) / MAX(c->awaited, 1), MAX_SEND_NS);
	c->connecting.turn.links = NULL;
}

/* Rank 0's own links need it to start, and making the next turn can keep it for a whole window. */
static void let_links_start(struct coordinator *c, struct error *err)
{
	uint64_t until_ns = rank_awake_ns(c->rank) + START_NS;
	int from;

	while (c->awaited && !error_held(err) && rank_awake_ns(c->rank) < until_ns) {
		json_auto_t *message = receive(c, START_NS, &from, err);

		if (message)
			take_message(c, message, &c->states[from], err);
	}
}

static void run_turn(struct coordinator *c, const struct link_turn *turn, struct error *err)
{
	c->started = c->any_worked = c->disturbed = c->unsupported = false;
	c->serial = c->connecting.serial;
	await_ranks(c, expect_ranks(c, true), turn->retest ? 0 : CONNECT_PATIENCE, err);
	if (error_held(err))
		return;
	size_t ranks = expect_ranks(c, false);

	send_go(c, turn);
	c->started = true;
	if (turn->next && c->budget.connects_ahead) {
		let_links_start(c, err);
		turn_send(c, turn->next);
	}
	await_ranks(c, ranks, turn->retest ? 0 : RUN_PATIENCE, err);
}

static struct link_reading reading_of_lost(const struct coordinator *c, struct hop hop)
{
	struct error why = { .end = rank_of(c, hop.from)->lost ? END_NEAR : END_FAR };
	const struct cluster_host *lost = &c->layout.hosts[why.end == END_NEAR ? hop.from : hop.to];

	error_set(&why, "peer_silent", "check that the host is up",
		  "the rank on %s has not answered through MPI for %s", lost->name,
		  show_typed(silence_limit_ns(c), UNIT_NS).text);
	return (struct link_reading){ CELL_FAILED, 0, json_pack("{so}", "error", error_to_json(&why)),
				      .lost = lost };
}

static void finish_reading(struct coordinator *c, const struct link_turn *turn, size_t id)
{
	struct hop hop = dialled(c, turn, id);
	struct rank_state *from = rank_of(c, hop.from), *to = rank_of(c, hop.to);
	struct link_reading *reading = &c->readings[id];

	if (from->lost || to->lost) {
		json_decref(reading->details);
		*reading = reading_of_lost(c, hop);
		return;
	}
	/* The links of a turn start together, so one rank's pause can fail any of them. */
	reading->starved |= from->paused || to->paused || (c->disturbed && reading->cell == CELL_FAILED);
	/* If only the other end was given up, the dialling one reports that it hung up. */
	reading->given_up = reading->cell == CELL_FAILED &&
			    (from->gave_up_serial == c->serial || to->gave_up_serial == c->serial);
	if (reading->cell > 0) {
		c->best_cell[turn->flow] = MAX(c->best_cell[turn->flow], reading->cell);
		*described_rails(c, turn->flow, hop.from) |= 1ULL << turn->links[id].rail;
		*described_rails(c, turn->flow, hop.to) |= 1ULL << turn->links[id].rail;
	}
}

/* Each sum goes with a link of its port, which may have counters of its own if it failed. */
static void attach_counters(struct coordinator *c)
{
	json_t *item;
	size_t i;

	json_array_foreach(c->counters, i, item) {
		size_t id = (size_t)json_integer_value(json_array_get(item, 0));
		size_t end = json_is_true(json_array_get(item, 1)) ? END_NEAR : END_FAR;

		if (id >= c->reading_count)
			continue;
		json_t *details = c->readings[id].details = c->readings[id].details ?: json_object();

		if (!json_object_get(details, "counters"))
			object_add(details, "{s[nn]}", "counters");
		json_t *ends = json_object_get(details, "counters"), *sums = json_array_get(item, 2);

		counters_merge(sums, json_array_get(ends, end));
		json_array_set(ends, end, sums);
	}
}

/* Many providers raise no events, nor does the arrival of a plain write. Trying is how we learn that. */
static bool gives_up_events(struct coordinator *c, unsigned flow)
{
	if (!c->unsupported || turn_waiting_flag(c, flow) != JOB_SLEEPS)
		return false;
	c->lacks_events[flow] = true;
	return true;
}

int coordinator_measure(struct coordinator *c, const struct link_turn *turn, struct link_reading *readings,
			struct error *err)
{
	json_auto_t *counters = json_array();

	c->counters = counters;
	c->readings = readings;
	c->reading_count = turn->count;
	for (int tries = 1; !error_held(err); tries++) {
		memset(readings, 0, turn->count * sizeof *readings);
		if (tries > 1 || !turn_is_connecting(c, turn))
			turn_send(c, turn);
		run_turn(c, turn, err);
		bool again = gives_up_events(c, turn->flow) || (c->disturbed && tries < TRIES_PER_TURN);

		if (!error_held(err) && !again)
			break;
		for (size_t id = 0; id < turn->count; id++)
			json_decref(readings[id].details);
	}
	if (error_held(err))
		return -1;
	for (size_t id = 0; id < turn->count; id++)
		finish_reading(c, turn, id);
	attach_counters(c);
	return 0;
}
