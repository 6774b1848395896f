/* SPDX-License-Identifier: BSD-2-Clause */
/* What two ends of ours say to each other: rdmameter's own messages, with its heartbeats and its errors. */
#include "compat/perftest/ports.h"
#include "compat/perftest/run.h"
#include "host/path.h"
#include "host/process.h"
#include "util/text.h"

#include <unistd.h>

static int swap_word(struct course *c, const char *type, const char *step, struct error *err)
{
	json_t *theirs = session_swap(c->session, type, NULL, step, err);

	json_decref(theirs);
	return theirs ? 0 : -1;
}

static int swap_hellos(struct course *c, struct error *err)
{
	struct session *s = c->session;
	struct terms terms;

	if (c->options.ipv6_gid || c->options.multicast)
		ports_prefer_family(&s->ours, true);
	json_t *theirs = session_swap(s, "hello",
				      json_pack("{so so sI}", "terms", terms_to_json(&c->terms), "inventory",
						inventory_to_json(&s->ours), "timeout_ns",
						(json_int_t)s->supervisor.timeout_ns),
				      "hello", err);
	int rc = !theirs || terms_from_json(&terms, json_object_get(theirs, "terms"), err) ||
		 course_settle(c, &terms, plays_client(&c->options), err) ||
		 inventory_from_json(&s->theirs, json_object_get(theirs, "inventory"), err);

	session_pace(s, (uint64_t)json_integer_value(json_object_get(theirs, "timeout_ns")));
	json_decref(theirs);
	return -rc;
}

/* The client takes its processor first, and the server keeps out of its way. */
static int place(struct course *c, const struct path *path, struct error *err)
{
	struct session *s = c->session;
	struct neighbour neighbour = { .could_use =
					       path->same_machine ? s->theirs.cpus : (struct list){ 0 } };
	const struct port *ends[] = { &path->near, &path->far };

	for (int turn = 0; turn < 2; turn++) {
		if (turn != course_dials(c)) {
			course_place(c, ends[turn], ends[!turn], &neighbour);
			channel_send(&s->channel, "placed",
				     json_pack("{so}", "cpus", cpus_to_json(&s->station.cpus)));
			continue;
		}
		json_t *theirs = session_expect(s, "placed", "choose_path", err);

		if (!theirs)
			return -1;
		if (path->same_machine)
			cpus_from_json(&neighbour.uses, json_object_get(theirs, "cpus"));
		json_decref(theirs);
	}
	s->station.peer_cpus = neighbour.uses;
	s->station.crowded = cpus_crowded(&s->station.cpus, &neighbour.uses);
	return 0;
}

/* Both ends make the same choice from the same two inventories. */
static int agree(struct course *c, struct error *err)
{
	struct session *s = c->session;
	struct path path;

	if (swap_hellos(c, err))
		return -1;
	const struct inventory *client = course_dials(c) ? &s->ours : &s->theirs;
	const struct inventory *server = course_dials(c) ? &s->theirs : &s->ours;
	struct settings any = { .gid = UNSET, .peer_gid = UNSET, .cm = c->terms.cm_queues };

	s->supervisor.step = "choose_path";
	return path_choose(&path, client, server, &any, err) ?: place(c, &path, err) ?: course_open(c, 0, err);
}

static int swap_addresses(struct course *c, const char *type, struct error *err)
{
	const struct strand *strand = c->session->end->strands;
	json_t *theirs = session_swap(c->session, type,
				      json_pack("{so so ss}", "queues", address_queues_to_json(strand->ours),
						"memory", address_memory_to_json(strand->ours), "group",
						ip_show(&c->session->plan.settings.tuning.multicast).text),
				      "addresses", err);
	int rc = !theirs ||
		 address_queues_from_json(strand->theirs, json_object_get(theirs, "queues"), err) ||
		 address_memory_from_json(strand->theirs, json_object_get(theirs, "memory"), err);
	struct in6_addr group;

	if (c->terms.multicast && ip_parse(text_at(theirs, "group"), &group) && ip_is_set(&group)) {
		c->session->station.device.peer.gid = group;
		strand->theirs->queues[0].number = MULTICAST_QPN;
	}
	json_decref(theirs);
	return -rc;
}

/* Through rdma_cm the queue pairs have their numbers only once they are connected. */
static int join(struct course *c, struct error *err)
{
	return swap_addresses(c, "opened", err) ?: course_connect(c, err) ?: swap_addresses(c, "connected", err);
}

static int before_run(struct course *c, struct error *err)
{
	const struct shape *shape = course_shape(c);

	if (swap_word(c, "ready", "start", err))
		return -1;
	if (c->terms.bidir || terms_one_sided(&c->terms))
		return 0;
	c->session->owes_armed = !shape->leads;
	json_t *armed = shape->leads ? session_expect(c->session, "armed", "start", err) : json_null();

	json_decref(armed);
	return armed ? 0 : -1;
}

static json_t *counts_of(const struct course *c)
{
	struct tally counts = c->round.tally;

	counts.latency = c->terms.gap_ns ? counts.latency : NULL;
	return json_pack("{so}", "tally", tally_to_json(&counts));
}

static void take_counts(struct course *c, json_t *message)
{
	struct tally theirs;

	tally_from_json(&theirs, json_object_get(message, "tally"));
	if (message && c->terms.test == TEST_BW)
		round_take_theirs(&c->round, course_shape(c), terms_counted(&c->terms), &theirs);
	/* Only the end that pauses can leave the pauses out of its samples. */
	if (theirs.latency && !course_shape(c)->leads) {
		json_decref(c->round.tally.latency);
		c->round.tally.latency = json_incref(theirs.latency);
	}
	tally_clear(&theirs);
}

/* An end that has no part in the run speaks second: while its message waited, its heartbeats would go unread.
 */
static int after_run(struct course *c, struct error *err)
{
	bool idle = !course_shape(c)->sends && !shape_receives(course_shape(c));
	json_t *theirs = idle ? session_expect(c->session, "ran", "run", err)
			      : session_swap(c->session, "ran", counts_of(c), "run", err);

	if (idle && theirs)
		channel_send(&c->session->channel, "ran", counts_of(c));
	take_counts(c, theirs);
	json_decref(theirs);
	return theirs ? 0 : -1;
}

/* A missed limit, or output that could not be written, fails both ends but spoils neither's figures. */
static int swap_verdicts(struct course *c, struct error *err)
{
	struct error *verdict = &c->sheet.verdict, theirs;

	stream_flush(stdout, verdict);
	sheet_save(&c->sheet, verdict);
	*c->sheet.file.path = '\0'; /* it is final, and may be a pipe */
	json_t *ours = error_held(verdict) ? json_pack("{so}", "error", error_to_json(verdict)) : NULL;
	json_t *message = session_swap(c->session, "verdict", ours, "close", err);
	const json_t *failure = json_object_get(message, "error");

	if (failure) {
		error_from_json(&theirs, failure);
		error_set(verdict, theirs.code, theirs.remedy, "%s reports: %s", c->session->peer,
			  theirs.message);
	}
	json_decref(message);
	return message ? 0 : -1;
}

/* An end that finds its last round wanting sends an error in place of "done", before any file is saved. */
static int part(struct course *c, struct error *err)
{
	if (c->peer_version < VERDICT_REVISION)
		return 0;
	if (swap_word(c, "done", "close", err))
		return -1;
	return swap_verdicts(c, err);
}

static void print_period(struct course *c)
{
	if (!c->timing.awaits_period || !c->timing.their_period)
		return;
	take_counts(c, c->timing.their_period);
	course_print_round(c);
	json_decref(c->timing.their_period);
	c->timing.their_period = NULL;
	c->timing.awaits_period = false;
}

static void share_period(struct course *c)
{
	channel_send(&c->session->channel, "period", counts_of(c));
	c->timing.awaits_period = true;
	print_period(c);
}

static bool tend(struct course *c)
{
	struct session *s = c->session;

	if (!message_is(s->pending, "period"))
		return false;
	json_decref(c->timing.their_period);
	c->timing.their_period = s->pending;
	s->pending = NULL;
	print_period(c);
	return true;
}

const struct dialect kin_dialect = { agree, join, before_run, after_run, part, share_period, tend };
