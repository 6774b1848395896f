/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0 speaks to each rank alone, never by a collective, so that it knows which one is missing. */
#include "cluster/coordinator.h"

#include "cluster/mpi.h"
#include "host/process.h"
#include "result/result.h"
#include "util/json.h"

#include <stdlib.h>
#include <string.h>

#define WATCH_NS (100 * MILLISECOND)

enum { TRIES_PER_TURN = 3 };

static uint64_t silence_limit_ns(const struct coordinator *c)
{
	return RANK_SILENT_TIMEOUTS * c->request->settings.timeout_ns;
}

/* Returns the next message for the coordinator, or NULL after a short while or on a signal at any rank. */
static json_t *receive(struct coordinator *c, int *from, struct error *err)
{
	uint64_t now_ns = rank_awake_ns(c->rank);

	if (now_ns >= c->heartbeat_ns) {
		/* A lost rank that has come back must hear us too, or it would end the job. */
		for (int rank = 1; rank < c->rank->count; rank++)
			if (now_ns - c->states[rank].heard_ns < silence_limit_ns(c))
				mpi_send(rank, "alive", NULL);
		c->heartbeat_ns = now_ns + c->request->settings.timeout_ns;
	}
	json_t *message = rank_poll(c->rank, now_ns + WATCH_NS, from);

	if (message)
		c->states[*from].heard_ns = rank_awake_ns(c->rank);
	if (message_is(message, "stop"))
		error_set(err, "interrupted", NULL, "interrupted by SIG%.10s", text_at(message, "signal"));
	return message;
}

static int gather_host_infos(struct coordinator *c, json_t *host_infos, struct error *err)
{
	uint64_t until_ns = rank_awake_ns(c->rank) + silence_limit_ns(c);
	int from, missing = 0;

	for (int rank = 0; rank < c->rank->count; rank++)
		json_array_append_new(host_infos, json_null());
	while (missing < c->rank->count && !error_held(err)) {
		json_auto_t *message = receive(c, &from, err);

		if (message_is(message, "census"))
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
	*c = (struct coordinator){ rank, request,
				   .states = memory_or_exit(calloc(rank->count, sizeof *c->states)) };
	for (int other = 0; other < rank->count; other++)
		c->states[other].heard_ns = rank_awake_ns(rank);
	json_auto_t *host_infos = json_array();

	if (gather_host_infos(c, host_infos, err))
		return -1;
	return layout_open(&c->layout, host_infos, &request->settings, err);
}

void coordinator_close(struct coordinator *c)
{
	layout_close(&c->layout);
	free(c->states);
}

static struct rank_state *rank_of(const struct coordinator *c, uint32_t host)
{
	return &c->states[c->layout.hosts[host].rank];
}

static struct hop dialled(const struct coordinator *c, size_t id)
{
	return hop_as_dialled(&c->request->flows[c->turn.flow], c->turn.links[id].hop);
}

static void add_link_end(struct coordinator *c, size_t id, uint32_t host, uint32_t other, bool dials)
{
	const struct cluster_host *peer = &c->layout.hosts[other];
	struct rank_state *state = rank_of(c, host);

	state->link_ends = state->link_ends ?: json_array();
	json_array_append_new(state->link_ends,
			      json_pack("{sI sb si ss ss ss ss sb}", "id", (json_int_t)id, "dials", dials,
					"peer", peer->rank, "peer_name", peer->name, "peer_address",
					c->layout.one_host ? "" : peer->info.address, "device",
					layout_device(&c->layout, host, c->turn.links[id].rail),
					"peer_device",
					layout_device(&c->layout, other, c->turn.links[id].rail),
					"wants_ends", !state->described || !rank_of(c, other)->described));
}

/* Whether two links may want the same CPU. Retests follow suit, so that they can be compared. */
static bool must_sleep(const struct coordinator *c)
{
	const struct flow *flow = &c->request->flows[c->turn.flow];
	bool crowded = pattern_contends(c->request->pattern) ||
		       (c->layout.shares_machine && !c->layout.one_host && c->layout.size > 3);

	/* The arrival of a plain write raises no event. */
	return crowded && !(flow->test == TEST_LAT && flow->op == OP_WRITE);
}

static void send_turn(struct coordinator *c)
{
	c->serial++;
	c->busy = 0;
	c->disturbed = false;
	for (size_t id = 0; id < c->turn.count; id++) {
		struct hop hop = dialled(c, id);

		if (rank_of(c, hop.from)->lost || rank_of(c, hop.to)->lost)
			continue;
		add_link_end(c, id, hop.from, hop.to, true);
		add_link_end(c, id, hop.to, hop.from, false);
	}
	for (int rank = 0; rank < c->rank->count; rank++) {
		json_t *link_ends = c->states[rank].link_ends;

		if (!link_ends)
			continue;
		mpi_send(rank, "turn",
			 json_pack("{sI si sb sb sb ss so}", "serial", c->serial, "flow", c->turn.flow,
				   "gated", c->turn.count > 1, "sleeps", must_sleep(c), "wants_rows",
				   c->turn.links[0].wants_row, "interface",
				   c->layout.rails[c->turn.links[0].rail].interface, "bouts", link_ends));
		c->states[rank] = (struct rank_state){ .heard_ns = c->states[rank].heard_ns,
						       .busy = true,
						       .described = c->states[rank].described };
		c->busy++;
	}
	c->unready = c->busy;
}

static void mark_ready(struct coordinator *c, struct rank_state *state)
{
	if (state->ready)
		return;
	state->ready = true;
	if (--c->unready || c->turn.count == 1)
		return;
	for (int rank = 0; rank < c->rank->count; rank++)
		if (c->states[rank].busy)
			mpi_send(rank, "go", NULL);
}

static void mark_done(struct coordinator *c, struct rank_state *state)
{
	state->busy = false;
	c->busy--;
	mark_ready(c, state);
}

static void take_readings(struct coordinator *c, const json_t *list, struct link_reading *readings,
			  struct error *err)
{
	json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		size_t id = (size_t)integer_at(item, "id");
		json_t *details = json_object_get(item, "details");
		const char *code = text_at(json_object_get(details, "error"), "code");

		if (id >= c->turn.count || readings[id].details)
			continue;
		readings[id] =
			(struct link_reading){ (float)number_at(item, "cell"), number_at(item, "seconds"),
					       json_incref(details), flag_at(item, "starved") };
		/* A launcher's signal may reach the link processes first, and says nothing of their link. */
		if (strcmp(code, "interrupted") == 0 || strcmp(code, "peer_stopped") == 0)
			error_set(err, "interrupted", NULL, "interrupted by a signal");
	}
}

static void take_message(struct coordinator *c, const json_t *message, struct rank_state *state,
			 struct link_reading *readings, struct error *err)
{
	if (!state->busy || integer_at(message, "serial") != c->serial)
		return;
	if (message_is(message, "ready"))
		mark_ready(c, state);
	if (message_is(message, "done")) {
		take_readings(c, json_object_get(message, "readings"), readings, err);
		state->paused = flag_at(message, "paused");
		c->disturbed |= state->paused;
		mark_done(c, state);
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
		    "rank 0 on %s no longer hears from %d of the %d other ranks", c->layout.hosts[0].name,
		    silent, others);
}

static void look_for_lost(struct coordinator *c, struct error *err)
{
	uint64_t now_ns = rank_awake_ns(c->rank);

	for (struct rank_state *state = c->states + 1; state < c->states + c->rank->count; state++) {
		if (!state->busy || now_ns - state->heard_ns <= silence_limit_ns(c))
			continue;
		c->lost_any = true;
		if (check_most_answer(c, now_ns, err))
			return;
		c->disturbed = state->lost = true;
		mark_done(c, state);
	}
}

static void run_turn(struct coordinator *c, struct link_reading *readings, struct error *err)
{
	uint64_t watch_ns = 0;
	int from;

	send_turn(c);
	while (c->busy && !error_held(err)) {
		json_auto_t *message = receive(c, &from, err);

		if (message)
			take_message(c, message, &c->states[from], readings, err);
		if (rdmm_monotonic_ns() >= watch_ns) {
			look_for_lost(c, err);
			watch_ns = rdmm_monotonic_ns() + WATCH_NS;
		}
	}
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

static void finish_reading(struct coordinator *c, struct hop hop, struct link_reading *reading)
{
	struct rank_state *from = rank_of(c, hop.from), *to = rank_of(c, hop.to);

	if (from->lost || to->lost) {
		json_decref(reading->details);
		*reading = reading_of_lost(c, hop);
		return;
	}
	/* The links of a turn start together, so one rank's pause can fail any of them. */
	reading->starved |= from->paused || to->paused || (c->disturbed && reading->cell == CELL_FAILED);
	if (reading->cell > 0)
		from->described = to->described = true;
}

int coordinator_measure(struct coordinator *c, const struct link_turn *turn, struct link_reading *readings,
			struct error *err)
{
	static unsigned rail;

	if (turn->links[0].rail != rail || turn->flow != c->turn.flow)
		for (int rank = 0; rank < c->rank->count; rank++)
			c->states[rank].described = false;
	c->turn = *turn;
	rail = turn->links[0].rail;
	for (int tries = 1; !error_held(err); tries++) {
		memset(readings, 0, turn->count * sizeof *readings);
		run_turn(c, readings, err);
		if (!error_held(err) && (!c->disturbed || tries == TRIES_PER_TURN))
			break;
		for (size_t id = 0; id < turn->count; id++)
			json_decref(readings[id].details);
	}
	if (error_held(err))
		return -1;
	for (size_t id = 0; id < turn->count; id++)
		finish_reading(c, dialled(c, id), &readings[id]);
	return 0;
}
