/* SPDX-License-Identifier: BSD-2-Clause */
/* What two ends of ours say to each other: rdmameter's own messages, with its heartbeats and its errors. */
#include "compat/perftest/ports.h"
#include "compat/perftest/run.h"
#include "host/path.h"
#include "host/process.h"
#include "util/text.h"

#include <unistd.h>

static int swap_word(struct perftest_run *c, const char *type, const char *step, struct error *err)
{
	json_t *theirs = session_swap(c->session, type, NULL, step, err);

	json_decref(theirs);
	return theirs ? 0 : -1;
}

static int swap_hellos(struct perftest_run *c, struct error *err)
{
	struct session *s = c->session;
	struct perftest_params params;

	if (c->options.ipv6_gid || c->options.multicast)
		ports_prefer_family(&s->ours, true);
	json_t *theirs = session_swap(s, "hello",
				      json_pack("{so so sI}", "terms", params_to_json(&c->params),
						"inventory", inventory_to_json(&s->ours), "timeout_ns",
						(json_int_t)s->supervisor.timeout_ns),
				      "hello", err);
	int rc = !theirs || params_from_json(&params, json_object_get(theirs, "terms"), err) ||
		 run_agree_params(c, &params, plays_client(&c->options), err) ||
		 inventory_from_json(&s->theirs, json_object_get(theirs, "inventory"), err);

	session_pace(s, (uint64_t)json_integer_value(json_object_get(theirs, "timeout_ns")));
	json_decref(theirs);
	return -rc;
}

/* The client takes its CPU first, and the server keeps out of its way. */
static int place(struct perftest_run *c, const struct path *path, struct error *err)
{
	struct session *s = c->session;
	struct neighbour neighbour = { .could_use =
					       path->same_machine ? s->theirs.cpus : (struct list){ 0 } };
	const struct port *ends[] = { &path->near, &path->far };

	for (int turn = 0; turn < 2; turn++) {
		if (turn != run_dials(c)) {
			run_place(c, ends[turn], ends[!turn], &neighbour);
			channel_send(&s->channel, "placed",
				     json_pack("{so}", "cpus", cpus_to_json(&s->node.cpus)));
			continue;
		}
		json_t *theirs = session_expect(s, "placed", "choose_path", err);

		if (!theirs)
			return -1;
		if (path->same_machine)
			cpus_from_json(&neighbour.uses, json_object_get(theirs, "cpus"));
		json_decref(theirs);
	}
	node_set_peer_cpus(&s->node, &neighbour.uses);
	return 0;
}

/* Both ends make the same choice from the same two inventories. */
static int agree(struct perftest_run *c, struct error *err)
{
	struct session *s = c->session;
	struct path path;

	if (swap_hellos(c, err))
		return -1;
	const struct inventory *client = run_dials(c) ? &s->ours : &s->theirs;
	const struct inventory *server = run_dials(c) ? &s->theirs : &s->ours;
	struct settings any = { .gid = UNSET, .peer_gid = UNSET, .cm = c->params.cm_queues };

	s->supervisor.step = "choose_path";
	return path_choose(&path, client, server, &any, err) ?: place(c, &path, err) ?: run_open(c, 0, err);
}

static int swap_addresses(struct perftest_run *c, const char *type, struct error *err)
{
	const struct worker_thread *thread = c->session->side->threads;
	json_t *theirs = session_swap(c->session, type,
				      json_pack("{so so ss}", "queues", address_queues_to_json(thread->ours),
						"memory", address_memory_to_json(thread->ours), "group",
						ip_show(&c->session->plan.settings.tuning.multicast).text),
				      "addresses", err);
	int rc = !theirs ||
		 address_queues_from_json(thread->theirs, json_object_get(theirs, "queues"), err) ||
		 address_memory_from_json(thread->theirs, json_object_get(theirs, "memory"), err);
	struct in6_addr group;

	if (c->params.multicast && ip_parse(text_at(theirs, "group"), &group) && ip_is_set(&group)) {
		c->session->node.rails->device.peer.gid = group;
		thread->theirs->queues[0].number = MULTICAST_QPN;
	}
	json_decref(theirs);
	return -rc;
}

/* Through rdma_cm the queue pairs have their numbers only once they are connected. */
static int join(struct perftest_run *c, struct error *err)
{
	return swap_addresses(c, "opened", err) ?: run_connect(c, err) ?: swap_addresses(c, "connected", err);
}

static int before_run(struct perftest_run *c, struct error *err)
{
	const struct test_config *cfg = run_config(c);

	if (swap_word(c, "ready", "start", err))
		return -1;
	if (c->params.bidir || params_one_sided(&c->params))
		return 0;
	c->session->owes_armed = !cfg->leads;
	json_t *armed = cfg->leads ? session_expect(c->session, "armed", "start", err) : json_null();

	json_decref(armed);
	return armed ? 0 : -1;
}

static json_t *counts_of(const struct perftest_run *c)
{
	struct run_stats counts = c->round.stats;

	if (!c->params.gap_ns)
		counts.latency.count = 0;
	return json_pack("{so}", "tally", stats_to_json(&counts));
}

static void take_counts(struct perftest_run *c, json_t *message)
{
	struct run_stats theirs;

	stats_from_json(&theirs, json_object_get(message, "tally"));
	if (message && c->params.test == TEST_BW)
		round_take_theirs(&c->round, run_config(c), params_counted(&c->params), &theirs);
	/* Only the end that pauses can leave the pauses out of its samples. */
	if (theirs.latency.count && !run_config(c)->leads) {
		c->round.stats.latency = theirs.latency;
		c->round.stats.latency.buckets = NULL;
	}
	stats_clear(&theirs);
}

/* An end that has no part in the run speaks second: while its message waited, its heartbeats would go unread.
 */
static int after_run(struct perftest_run *c, struct error *err)
{
	bool idle = !run_config(c)->sends && !config_receives(run_config(c));
	json_t *theirs = idle ? session_expect(c->session, "ran", "run", err)
			      : session_swap(c->session, "ran", counts_of(c), "run", err);

	if (idle && theirs)
		channel_send(&c->session->channel, "ran", counts_of(c));
	take_counts(c, theirs);
	json_decref(theirs);
	return theirs ? 0 : -1;
}

/* A missed limit, or output that could not be written, fails both ends but spoils neither's figures. */
static int swap_verdicts(struct perftest_run *c, struct error *err)
{
	struct error *verdict = &c->output.verdict, theirs;

	stream_flush(stdout, verdict);
	output_save(&c->output, verdict);
	*c->output.file.path = '\0'; /* it is final, and may be a pipe */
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
static int part(struct perftest_run *c, struct error *err)
{
	if (c->peer_version < VERDICT_REVISION)
		return 0;
	if (swap_word(c, "done", "close", err))
		return -1;
	return swap_verdicts(c, err);
}

static void print_period(struct perftest_run *c)
{
	if (!c->timing.awaits_period || !c->timing.their_period)
		return;
	take_counts(c, c->timing.their_period);
	run_print_round(c);
	json_decref(c->timing.their_period);
	c->timing.their_period = NULL;
	c->timing.awaits_period = false;
}

static void share_period(struct perftest_run *c)
{
	channel_send(&c->session->channel, "period", counts_of(c));
	c->timing.awaits_period = true;
	print_period(c);
}

static bool tend(struct perftest_run *c)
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
