/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0 speaks to each rank alone, never by a collective, so that it knows which one is missing. */
#include "cluster/coordinator.h"

#include "cluster/mpi.h"
#include "result/result.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

#define WATCH_NS (100 * MILLISECOND)

enum { TRIES_PER_TURN = 3 };

static uint64_t patience_ns(const struct coordinator *d)
{
	return RANK_SILENT_TIMEOUTS * d->request->settings.timeout_ns;
}

/* Returns the next message for the coordinator, or NULL after a short while or on a signal at any rank. */
static json_t *listen_to_ranks(struct coordinator *d, int *from, struct error *err)
{
	uint64_t now_ns = rank_awake_ns(d->rank);

	if (now_ns >= d->beat_ns) {
		/* A lost rank that has come back must hear us too, or it would end the job. */
		for (int rank = 1; rank < d->rank->count; rank++)
			if (now_ns - d->contacts[rank].heard_ns < patience_ns(d))
				mpi_send(rank, "alive", NULL);
		d->beat_ns = now_ns + d->request->settings.timeout_ns;
	}
	json_t *message = rank_attend(d->rank, now_ns + WATCH_NS, from);

	if (message)
		d->contacts[*from].heard_ns = rank_awake_ns(d->rank);
	if (message_is(message, "stop"))
		error_set(err, "interrupted", NULL, "interrupted by SIG%.10s", text_at(message, "signal"));
	return message;
}

static int gather_host_infos(struct coordinator *d, struct error *err)
{
	uint64_t until_ns = rank_awake_ns(d->rank) + patience_ns(d);
	int from, missing = 0;

	for (int rank = 0; rank < d->rank->count; rank++)
		json_array_append_new(d->host_infos, json_null());
	while (missing < d->rank->count && !error_held(err)) {
		json_t *message = listen_to_ranks(d, &from, err);

		if (message_is(message, "census"))
			json_array_set(d->host_infos, from, message);
		json_decref(message);
		while (json_is_object(json_array_get(d->host_infos, missing)))
			missing++;
		if (missing < d->rank->count && rank_awake_ns(d->rank) >= until_ns) {
			d->lost_any = true;
			error_set(err, "peer_silent", "keep MPI on a network that works, or raise --timeout",
				  "rank %d has not answered through MPI", missing);
			TEXT_COPY(err->step, "hello");
		}
	}
	return error_held(err) ? -1 : 0;
}

int coordinator_open(struct coordinator *d, struct rank *rank, const struct cluster_request *request,
		     struct error *err)
{
	*d = (struct coordinator){ rank, request, json_array(),
				   .contacts = calloc(rank->count, sizeof *d->contacts),
				   .described = calloc(rank->count, sizeof *d->described) };
	if (!d->contacts || !d->described)
		return fail_memory(err);
	for (int other = 0; other < rank->count; other++)
		d->contacts[other].heard_ns = rank_awake_ns(rank);
	if (gather_host_infos(d, err))
		return -1;
	return roster_open(&d->roster, d->host_infos, &request->settings, err);
}

void coordinator_close(struct coordinator *d)
{
	roster_close(&d->roster);
	json_decref(d->host_infos);
	free(d->contacts);
	free(d->described);
}

static struct contact *contact_of(const struct coordinator *d, uint32_t member)
{
	return &d->contacts[d->roster.members[member].rank];
}

static struct hop dialled(const struct coordinator *d, size_t id)
{
	return hop_as_dialled(&d->request->flows[d->turn.flow], d->turn.hops[id]);
}

static void add_order(struct coordinator *d, size_t id, uint32_t member, uint32_t other, bool dials)
{
	const struct member *peer = &d->roster.members[other];
	struct contact *contact = contact_of(d, member);

	contact->orders = contact->orders ?: json_array();
	json_array_append_new(contact->orders,
			      json_pack("{sI sb si ss ss ss ss sb}", "id", (json_int_t)id, "dials", dials,
					"peer", peer->rank, "peer_name", peer->name, "peer_address",
					d->roster.one_host ? "" : text_at(peer->host_info, "address"),
					"device", roster_device(&d->roster, member, d->turn.rail),
					"peer_device", roster_device(&d->roster, other, d->turn.rail),
					"wants_ends", !d->described[member] || !d->described[other]));
}

/* Whether two links may want the same CPU. Retests follow suit, so that they can be compared. */
static bool must_sleep(const struct coordinator *d)
{
	const struct flow *flow = &d->request->flows[d->turn.flow];
	bool crowded = pattern_contends(d->request->pattern) ||
		       (d->roster.shares_machine && !d->roster.one_host && d->roster.size > 3);

	/* The arrival of a plain write raises no event. */
	return crowded && !(flow->test == TEST_LAT && flow->op == OP_WRITE);
}

static void give_orders(struct coordinator *d)
{
	d->serial++;
	d->busy = 0;
	d->disturbed = false;
	for (size_t id = 0; id < d->turn.count; id++) {
		struct hop hop = dialled(d, id);

		if (contact_of(d, hop.from)->lost || contact_of(d, hop.to)->lost)
			continue;
		add_order(d, id, hop.from, hop.to, true);
		add_order(d, id, hop.to, hop.from, false);
	}
	for (int rank = 0; rank < d->rank->count; rank++) {
		json_t *orders = d->contacts[rank].orders;

		if (!orders)
			continue;
		mpi_send(rank, "turn",
			 json_pack("{sI si sb sb sb ss so}", "serial", d->serial, "flow", d->turn.flow,
				   "gated", d->turn.count > 1, "sleeps", must_sleep(d), "wants_rows",
				   d->turn.whole, "interface", d->roster.rails[d->turn.rail].interface,
				   "bouts", orders));
		d->contacts[rank] = (struct contact){ .heard_ns = d->contacts[rank].heard_ns, .busy = true };
		d->busy++;
	}
	d->unready = d->busy;
}

static void note_ready(struct coordinator *d, struct contact *contact)
{
	if (contact->ready)
		return;
	contact->ready = true;
	if (--d->unready || d->turn.count == 1)
		return;
	for (int rank = 0; rank < d->rank->count; rank++)
		if (d->contacts[rank].busy)
			mpi_send(rank, "go", NULL);
}

static void note_done(struct coordinator *d, struct contact *contact)
{
	contact->busy = false;
	d->busy--;
	note_ready(d, contact);
}

static void take_readings(struct coordinator *d, const json_t *list, struct link_reading *readings,
			  struct error *err)
{
	json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		size_t id = (size_t)json_integer_value(json_object_get(item, "id"));
		json_t *details = json_object_get(item, "details");
		const char *code = text_at(json_object_get(details, "error"), "code");

		if (id >= d->turn.count || readings[id].details)
			continue;
		readings[id] = (struct link_reading){ (float)number_at(item, "cell"),
						      number_at(item, "seconds"), json_incref(details),
						      json_is_true(json_object_get(item, "starved")) };
		/* A launcher's signal may reach the workers first, and says nothing of their link. */
		if (text_find((const char *const[]){ "interrupted", "peer_stopped", NULL }, code) >= 0)
			error_set(err, "interrupted", NULL, "interrupted by a signal");
	}
}

static void take_message(struct coordinator *d, const json_t *message, struct contact *contact,
			 struct link_reading *readings, struct error *err)
{
	if (!contact->busy || json_integer_value(json_object_get(message, "serial")) != d->serial)
		return;
	if (message_is(message, "ready"))
		note_ready(d, contact);
	if (message_is(message, "done")) {
		take_readings(d, json_object_get(message, "readings"), readings, err);
		contact->paused = json_is_true(json_object_get(message, "paused"));
		d->disturbed |= contact->paused;
		note_done(d, contact);
	}
}

/* If most fall silent together, the fault is likelier here, or in the network that MPI uses. */
static int check_most_answer(struct coordinator *d, uint64_t now_ns, struct error *err)
{
	int others = 0, silent = 0;

	for (struct contact *contact = d->contacts + 1; contact < d->contacts + d->rank->count; contact++) {
		others += !contact->lost;
		silent += !contact->lost && now_ns - contact->heard_ns > patience_ns(d) / 2;
	}
	if (2 * silent <= others)
		return 0;
	return fail(err, "peer_silent", "check those hosts, and the network that MPI uses",
		    "rank 0 on %s no longer hears from %d of the %d other ranks", d->roster.members[0].name,
		    silent, others);
}

static void look_for_lost(struct coordinator *d, struct error *err)
{
	uint64_t now_ns = rank_awake_ns(d->rank);

	for (struct contact *contact = d->contacts + 1; contact < d->contacts + d->rank->count; contact++) {
		if (!contact->busy || now_ns - contact->heard_ns <= patience_ns(d))
			continue;
		d->lost_any = true;
		if (check_most_answer(d, now_ns, err))
			return;
		d->disturbed = contact->lost = true;
		note_done(d, contact);
	}
}

static void run_turn(struct coordinator *d, struct link_reading *readings, struct error *err)
{
	uint64_t watch_ns = 0;
	int from;

	give_orders(d);
	while (d->busy && !error_held(err)) {
		json_t *message = listen_to_ranks(d, &from, err);

		if (message)
			take_message(d, message, &d->contacts[from], readings, err);
		json_decref(message);
		if (rdmm_monotonic_ns() >= watch_ns) {
			look_for_lost(d, err);
			watch_ns = rdmm_monotonic_ns() + WATCH_NS;
		}
	}
}

static struct link_reading reading_of_lost(const struct coordinator *d, struct hop hop)
{
	struct error why = { .end = contact_of(d, hop.from)->lost ? END_NEAR : END_FAR };
	const struct member *lost = &d->roster.members[why.end == END_NEAR ? hop.from : hop.to];

	error_set(&why, "peer_silent", "check that the host is up",
		  "the rank on %s has not answered through MPI for %s", lost->name,
		  show_typed(patience_ns(d), UNIT_NS).text);
	return (struct link_reading){ CELL_FAILED, 0, json_pack("{so}", "error", error_to_json(&why)),
				      .lost = lost };
}

static void settle_reading(struct coordinator *d, struct hop hop, struct link_reading *reading)
{
	const struct contact *from = contact_of(d, hop.from), *to = contact_of(d, hop.to);

	if (from->lost || to->lost) {
		json_decref(reading->details);
		*reading = reading_of_lost(d, hop);
		return;
	}
	/* The links of a turn start together, so one rank's pause can fail any of them. */
	reading->starved |= from->paused || to->paused || (d->disturbed && reading->cell == CELL_FAILED);
	if (reading->cell > 0)
		d->described[hop.from] = d->described[hop.to] = true;
}

int coordinator_measure(struct coordinator *d, const struct turn *turn, struct link_reading *readings,
			struct error *err)
{
	if (turn->rail != d->turn.rail || turn->flow != d->turn.flow)
		memset(d->described, 0, d->roster.size * sizeof *d->described);
	d->turn = *turn;
	for (int tries = 1; !error_held(err); tries++) {
		memset(readings, 0, turn->count * sizeof *readings);
		run_turn(d, readings, err);
		if (!error_held(err) && (!d->disturbed || tries == TRIES_PER_TURN))
			break;
		for (size_t id = 0; id < turn->count; id++)
			json_decref(readings[id].details);
	}
	if (error_held(err))
		return -1;
	for (size_t id = 0; id < turn->count; id++)
		settle_reading(d, dialled(d, id), &readings[id]);
	return 0;
}
