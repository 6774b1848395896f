/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of one row, and what the two ends tell each other between them. */
#include "measure/lat_bw.h"

#include "measure/path_check.h"
#include "measure/settle.h"
#include "result/result.h"

static json_t *write_addresses(const struct test_side *side, json_t *(*write)(const struct address *))
{
	json_t *threads = json_array();

	for (unsigned i = 0; i < side->thread_count; i++)
		json_array_append_new(threads, write(side->threads[i].ours));
	return json_pack("{so}", "threads", threads);
}

static int read_addresses(struct test_side *side, const json_t *message,
			  int (*read)(struct address *, json_t *, struct error *), struct error *err)
{
	for (unsigned i = 0; i < side->thread_count; i++)
		if (read(side->threads[i].theirs, json_array_get(json_object_get(message, "threads"), i),
			 err))
			return -1;
	return 0;
}

/* Each end says either where its QPs are, or why it cannot have any. */
static int open_sides(struct session *s, const struct flow *flow, struct outcome *outcome, struct error *err)
{
	struct error *unsupported = &outcome->unsupported;

	s->side = side_new(&s->node, NULL, flow, s->role, unsupported);
	if (s->side) {
		outcome->cfg = s->side->cfg;
		session_side_step(s, SIDE_OPEN, unsupported);
	}
	if (error_held(unsupported) && !error_is(unsupported, "unsupported")) {
		error_adopt(err, unsupported);
		*unsupported = (struct error){ 0 };
		return -1;
	}
	bool opened = s->side && !error_held(unsupported);
	json_t *ours = opened ? write_addresses(s->side, address_queues_to_json) : NULL;
	const json_t *theirs = session_exchange_opened(s, ours, unsupported, err);

	if (!theirs)
		return -1;
	return error_held(unsupported) ? 0 : read_addresses(s->side, theirs, address_queues_from_json, err);
}

/* The challenger's "memory" message is what ends the other's handshake, and gives out its keys. */
static int connect_sides(struct session *s, struct error *err)
{
	if (session_side_step(s, SIDE_CONNECT, err))
		return -1;
	if (s->side->cfg.handshakes && (!session_exchange(s, "connected", NULL, "connect", err) ||
					session_side_step(s, SIDE_HANDSHAKE, err)))
		return -1;
	const json_t *theirs =
		session_exchange(s, "memory", write_addresses(s->side, address_memory_to_json), "arm", err);

	if (!theirs || read_addresses(s->side, theirs, address_memory_from_json, err))
		return -1;
	if (session_side_step(s, SIDE_ARM, err))
		return -1;
	return !s->plan.settings.gated || session_exchange(s, "gate", NULL, "arm", err) ? 0 : -1;
}

static void pass_on_interval(struct session *s, const struct run_stats *interval)
{
	if (s->interval)
		s->interval(s->tick_context, interval);
	else
		session_send(s, "interval", json_pack("{so}", "tally", stats_to_json(interval)));
}

/* Readings are on a fixed grid, so one that is noticed late makes the next one short. */
static uint64_t take_reading(void *context, const struct run_stats *reading)
{
	struct session *s = context;
	uint64_t every_ns = s->side->sampler.first_ns;
	uint64_t passed_ns = rdmm_monotonic_ns() - s->side->run.opened_ns + every_ns / 8;

	if (s->plan.settings.interval_ns != UNSET)
		pass_on_interval(s, reading);
	if (reading->sent && passed_ns >= s->so_far_due_ns) {
		s->so_far_due_ns = (passed_ns / s->so_far_every_ns + 1) * s->so_far_every_ns;
		s->so_far_stale = s->supervisor.recheck = true;
	}
	return (passed_ns / every_ns + 1) * every_ns;
}

static void start_readings(struct session *s)
{
	uint64_t interval_ns = s->plan.settings.interval_ns;

	s->so_far_due_ns = 0;
	s->side->sampler = (struct sampler){ given_or(interval_ns, s->so_far_every_ns), take_reading, s,
					     .takes_rest = interval_ns != UNSET };
	if (s->plan.settings.settles)
		s->side->sampler = settle_sampler(s->side);
}

/* The leader's "ran" ends the follower's run. Neither end closes its QPs before it has the other's. */
static int run_sides(struct session *s, struct outcome *outcome, struct error *err)
{
	bool leads = s->side->cfg.leads;

	s->supervisor.graceful = s->role.dials;
	if (leads && !session_receive(s, "armed", "arm", err))
		return -1;
	if (leads)
		start_readings(s);
	s->owes_armed = !leads;
	int rc = session_side_step(s, SIDE_RUN, err);

	s->owes_armed = false;
	if (!s->supervisor.abandoned)
		side_collect(s->side, &outcome->ours);
	s->so_far_stale = false;
	if (rc)
		return -1;
	json_t *facts = json_object();

	node_describe_devices(&s->node, facts);
	const json_t *theirs = session_exchange(
		s, "ran", json_pack("{so so}", "tally", stats_to_json(&outcome->ours), "end", facts), "run",
		err);

	if (!theirs)
		return -1;
	stats_from_json(&outcome->theirs, json_object_get(theirs, "tally"));
	outcome->their_facts = end_from_peer(json_object_get(theirs, "end"));
	outcome->ran = true;
	return stats_check(&outcome->cfg, outcome_leader(outcome), outcome_follower(outcome), err);
}

/* A failed stream is counted up to its last mark. A later reading is better, if traffic went on after it. */
static bool reading_is_better(const struct session *s, const struct run_stats *ours)
{
	return s->so_far.sent > ours->sent && side_progress(s->side) > s->so_far_progress;
}

/* The far end's last count goes out ahead of its error, and may arrive while the path is probed. */
static void keep_partial_stats(struct session *s, struct outcome *outcome, struct error *err)
{
	struct run_stats *leader = outcome->cfg.leads ? &outcome->ours : &outcome->theirs;

	if (!outcome->ran && outcome->cfg.leads && leader->sent && !reading_is_better(s, leader))
		session_set_so_far(s, leader);
	session_explain(s, err);
	probe_after_failure(s, err);
	if (outcome->ran || !s->so_far.sent)
		return;
	stats_clear(leader);
	*leader = s->so_far;
	s->so_far = (struct run_stats){ 0 };
}

static int take_steps(struct session *s, const struct flow *flow, struct outcome *outcome, struct error *err)
{
	/* Both ends come to the same answer, so neither tells the other. */
	if (plan_settings_for(&s->plan, flow, s->node.rail_count, &s->plan.settings, &outcome->unsupported))
		return 0;
	if (open_sides(s, flow, outcome, err))
		return -1;
	if (error_held(&outcome->unsupported))
		return 0;
	return connect_sides(s, err) ? -1 : run_sides(s, outcome, err);
}

int row_measure(struct session *s, const struct flow *flow, struct outcome *outcome, struct error *err)
{
	*outcome = (struct outcome){ .cfg = { .size_bytes = flow->size_bytes } };
	int rc = take_steps(s, flow, outcome, err);

	s->supervisor.graceful = false;
	if (rc)
		keep_partial_stats(s, outcome, err);
	stats_clear(&s->so_far);
	s->so_far_news = false;
	return rc;
}

void outcome_clear(struct outcome *outcome)
{
	stats_clear(&outcome->ours);
	stats_clear(&outcome->theirs);
	json_decref(outcome->their_facts);
}
