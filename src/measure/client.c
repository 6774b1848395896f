/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a plan with a far end, row by row, and builds the result. */
#include "measure/client.h"

#include "host/machine.h"
#include "host/map.h"
#include "host/path.h"
#include "host/spool.h"
#include "measure/doctor.h"
#include "measure/lat_bw.h"
#include "measure/rail_rows.h"
#include "measure/rails.h"
#include "measure/responder.h"
#include "measure/trial.h"
#include "result/intervals.h"
#include "result/result.h"
#include "result/warnings.h"
#include "util/json.h"

#include <stdio.h>
#include <time.h>

/* Each waking of the supervisor can delay a thread that shares its CPU, so short rows get none. */
#define FIRST_TICK_NS (2 * SECOND)
#define TICK_NS (500 * MILLISECOND)
#define DRAIN_NS (20 * MILLISECOND) /* while output is waiting for its reader */

struct client {
	struct session *session;
	const struct destination *destination;
	const struct observer *observer;
	json_t *result;
	json_t *ends; /* of the rails that are open: the result's, unless a script has opened others */
	struct progress progress;
	uint64_t row_began_ns, tick_ns;
	struct error verdict; /* the first of the trials' */
	uint64_t repeat;
	double turn_told; /* the server's turn of which we have told the user, or -1 */
	struct interval_log intervals;
	struct error unshown; /* an interval could not be shown */
};

static json_t *end_at(const struct client *c, size_t index)
{
	return json_array_get(c->ends, index);
}

static double row_fraction(const struct client *c)
{
	struct test_side *side = c->session->side;

	if (c->session->fraction)
		return c->session->fraction(c->session->fraction_subject);
	if (!side || side->step != SIDE_RUN)
		return -1;
	struct amount work = side->run.work[PHASE_MEASURE];

	if (work.ns != UNSET)
		return MIN((double)c->progress.elapsed_ns / (double)work.ns, 1);
	if (!side->cfg.leads || work.count == UNSET)
		return -1;
	return MIN((double)side_progress(side) / (double)work.count / side->cfg.queues, 1);
}

static void show_progress(struct client *c, uint64_t now_ns)
{
	c->progress.elapsed_ns = now_ns - c->row_began_ns;
	c->progress.fraction = row_fraction(c);
	if (c->observer->progress)
		c->observer->progress(c->observer->context, &c->progress);
	c->tick_ns = UNSET;
	if (c->observer->wants_frequent_progress)
		c->tick_ns = now_ns + (c->progress.elapsed_ns < TICK_NS ? FIRST_TICK_NS : TICK_NS);
}

static int take_welcome(struct client *c, json_t *welcome, struct error *err)
{
	struct session *s = c->session;
	json_int_t protocol = integer_at(welcome, "protocol");

	if (protocol < PROTOCOL_OLDEST || protocol > PROTOCOL_NEWEST)
		return fail(err, "protocol", NULL, "%s chose a protocol version that we did not offer",
			    s->peer);
	uint64_t max_time_ns = integer_at(welcome, "max_time_ns");

	if (max_time_ns && s->plan.settings.forever)
		fprintf(stderr, "rdmameter: %s will end this run after %s, which is its --max-time\n",
			s->peer, show_typed(max_time_ns, UNIT_NS).text);
	s->role.guarded = flag_at(welcome, "guarded");
	session_pace(s, integer_at(welcome, "timeout_ns"));
	if (inventory_from_json(&s->theirs, json_object_get(welcome, "inventory"), err))
		return -1;
	if (!ip_is_set(&s->theirs.control) && c->destination->host)
		ip_parse(c->destination->host, &s->theirs.control);
	json_array_append_new(json_object_get(c->result, "ends"), json_pack("{ss}", "host", s->theirs.host));
	return 0;
}

static int say_hello(struct client *c, struct error *err)
{
	struct session *s = c->session;
	const struct settings *settings = &s->plan.settings;

	s->with_verbs = !device_provider(settings->device ?: settings->peer_device);
	s->node.reads_serials = c->observer->wants_serials;
	session_send(s, "hello",
		     json_pack("{s[ii] sb sb so}", "protocol", PROTOCOL_OLDEST, PROTOCOL_NEWEST, "verbs",
			       s->with_verbs, "serials", s->node.reads_serials, "plan",
			       plan_for_peer(&s->plan)));
	if (dial_await_login(s, c->destination, err) || session_take_inventory(s, err))
		return -1;
	json_t *welcome = session_receive(s, "welcome", "hello", err);

	return welcome ? take_welcome(c, welcome, err) : -1;
}

/* A row of the flow in progress, with no figures yet. */
static json_t *new_row(const struct client *c, const struct test_config *cfg)
{
	const struct plan *plan = &c->session->plan;
	json_t *row = test_row_new(&plan->settings, c->progress.flow, cfg->size_bytes, c->repeat);

	return object_add(row, "{so*}", "sweep", grid_values_to_json(&plan->grid, &plan->settings));
}

/* An interval's row is shown and then dropped, so that a long run's memory is bounded. */
static void show_interval(void *context, const struct run_stats *stats)
{
	struct client *c = context;
	const struct test_config *cfg = &c->session->side->cfg;

	if (!c->progress.flow)
		return;
	struct interval interval = intervals_add(&c->intervals, cfg, stats);
	json_auto_t *row = object_add(new_row(c, cfg), "{ss}", "step", "interval");

	if (c->observer->row(c->observer->context, interval_to_json(row, cfg, &interval), &c->unshown))
		c->session->supervisor.stopping = true;
}

static void checkpoint(const struct client *c, json_t *running)
{
	if (c->observer->checkpoint)
		c->observer->checkpoint(c->observer->context, running);
}

static void checkpoint_running_row(const struct client *c)
{
	const struct session *s = c->session;

	if (!c->observer->checkpoint || !c->progress.flow || !s->side)
		return;
	json_auto_t *row = new_row(c, &s->side->cfg);

	test_row_fill_unfinished(row, &s->side->cfg, &s->so_far);
	intervals_fill_row(&c->intervals, &s->side->cfg, row);
	checkpoint(c, row);
}

static struct shown time_of_day(double in_ns)
{
	time_t then = time(NULL) + (time_t)clamp(in_ns / SECOND, 0, INT32_MAX);
	struct shown shown = { "" };
	struct tm parts;

	if (localtime_r(&then, &parts))
		strftime(shown.text, sizeof shown.text, in_ns < 43200.0 * SECOND ? "%T" : "%F %R", &parts);
	return shown;
}

/* An older server says no more than that it is busy. */
static void tell_of_waiting(struct client *c, const json_t *waiting)
{
	char text[320] = "";

	c->turn_told = number_at(waiting, "turn");
	if (*text_at(waiting, "client"))
		text_append(text, sizeof text, " at %.60s,", text_at(waiting, "client"));
	if (number_at(waiting, "planned_ns"))
		text_append(text, sizeof text, " until about %s, or",
			    time_of_day(number_at(waiting, "planned_ns")).text);
	if (*text)
		text_append(text, sizeof text, " until %s at the latest",
			    time_of_day(number_at(waiting, "allowed_ns")).text);
	if (number_at(waiting, "ahead"))
		text_append(text, sizeof text, ", with %.0f more ahead of us", number_at(waiting, "ahead"));
	fprintf(stderr, "rdmameter: the server is busy with another client%s; waiting for our turn\n",
		TEXT_COPY(text, text));
}

static uint64_t tick(void *context)
{
	struct client *c = context;
	struct session *s = c->session;
	uint64_t now_ns = rdmm_monotonic_ns();

	if (s->waiting && number_at(s->waiting, "turn") != c->turn_told)
		tell_of_waiting(c, s->waiting);
	if (s->so_far_news)
		checkpoint_running_row(c);
	s->so_far_news = false;
	if (now_ns >= c->tick_ns)
		show_progress(c, now_ns);
	return spool_drain() ? MIN(c->tick_ns, now_ns + DRAIN_NS) : c->tick_ns;
}

/* Takes over @row. The last is marked, so that --jsonl shows whether a run finished or was killed. */
static void append_row(const struct client *c, json_t *row)
{
	if (c->progress.row == c->progress.rows)
		json_object_set_new(row, "last", json_true());
	json_array_append_new(json_object_get(c->result, "results"), row);
}

static json_t *make_row(struct client *c, const struct outcome *outcome, const struct error *err)
{
	const struct test_config *cfg = &outcome->cfg;
	bool ended_as_asked = outcome->ran && cfg->settings->forever && error_is(err, "interrupted");
	bool has_figures = false;
	json_t *row = new_row(c, cfg);

	if (outcome->ran)
		has_figures = test_row_fill(row, cfg, outcome_leader(outcome), outcome_follower(outcome));
	else if (outcome_leader(outcome)->sent && !error_is(err, "corrupt"))
		has_figures = test_row_fill_unfinished(row, cfg, outcome_leader(outcome));
	if (has_figures && error_held(err) && !ended_as_asked)
		json_object_set_new(row, "cut_short", json_true());
	if (error_held(err) || error_held(&outcome->unsupported))
		row_set_error(row, error_held(err) ? err : &outcome->unsupported);
	if (error_is(err, "corrupt"))
		json_array_append_new(json_object_get(c->result, "findings"),
				      json_pack("{ss ss ss}", "kind", "corrupt", "message", err->message,
						"remedy", err->remedy));
	intervals_fill_row(&c->intervals, cfg, row);
	row_add_adapters(row, &c->session->node, outcome);
	warnings_add(c->result, c->ends, row, &outcome->ours, &outcome->theirs);
	if (c->observer->script)
		c->observer->script->mark_row(c->observer->script->context, row);
	return row;
}

static int run_flow(struct client *c, const struct flow *flow, struct error *err)
{
	struct session *s = c->session;
	struct outcome outcome;

	c->progress.flow = flow;
	c->intervals.count = 0;
	int rc = row_measure(s, flow, &outcome, err);

	if (!rc)
		rc = supervisor_interrupted(&s->supervisor, err);
	if (error_held(&c->unshown))
		rc = error_adopt(err, &c->unshown);
	json_t *row = make_row(c, &outcome, err);

	if (!s->supervisor.abandoned)
		node_describe_devices(&s->node, end_at(c, END_NEAR));
	json_object_update(end_at(c, END_FAR), outcome.their_facts);
	outcome_clear(&outcome);
	c->progress.flow = NULL;
	c->progress.row++;
	append_row(c, row);
	checkpoint(c, NULL);
	rc |= c->observer->row(c->observer->context, row, err);
	if (!rc)
		session_close_side(s);
	return rc;
}

static void keep_trial_rows(void *context, json_t *rows, bool cut_short)
{
	struct client *c = context;
	json_t *row;
	size_t i;

	c->progress.trial = NULL;
	c->progress.row++;
	json_array_foreach(rows, i, row) {
		json_object_set_new(row, "repeat", json_integer((json_int_t)c->repeat));
		if (cut_short && number_at(row, "operations"))
			json_object_set_new(row, "cut_short", json_true());
		append_row(c, json_incref(row));
	}
	checkpoint(c, NULL);
}

static int run_trial(struct client *c, const struct trial *trial, struct error *err)
{
	struct trial_results results = { .rows = json_array(), .keep = keep_trial_rows, .context = c };
	json_t *row;
	size_t i;

	c->progress.trial = trial;
	int rc = trial_run(c->session, trial, &results, err);

	if (error_held(&results.warning))
		result_warn(c->result, &results.warning);
	error_adopt(&c->verdict, &results.verdict);
	json_array_foreach(results.rows, i, row)
		rc |= c->observer->row(c->observer->context, row, err);
	json_decref(results.rows);
	return rc;
}

/* The plan's flows are numbered first, and then its trials. */
static int run_row(struct client *c, unsigned index, struct error *err)
{
	const struct plan *plan = &c->session->plan;

	c->row_began_ns = c->tick_ns = rdmm_monotonic_ns();
	session_send(c->session, "row", json_pack("{si}", "flow", index));
	if (index < plan->flow_count)
		return run_flow(c, &plan->flows[index], err);
	return run_trial(c, &plan->trials[index - plan->flow_count], err);
}

struct session *client_session(const struct client *c)
{
	return c->session;
}

int client_measure(struct client *c, const struct plan *plan, const struct rail_pair *pairs, unsigned count,
		   struct error *err)
{
	struct session *s = c->session;
	json_t *whole = c->ends;
	json_auto_t *ends = json_pack("[{ss}{ss}]", "host", s->ours.host, "host", s->theirs.host);

	if (node_close(&s->node, &s->supervisor, err))
		return -1;
	s->plan = *plan;
	c->ends = ends;
	c->progress.adapter = count == 1 ? pairs->path.near.device : NULL;
	int rc = rails_open(s, pairs, count, ends, c->result, err) ? -1 : run_row(c, 0, err);

	c->ends = whole;
	c->progress.adapter = NULL;
	return rc;
}

static int run_rows(struct client *c, struct error *err)
{
	const struct plan *plan = &c->session->plan;
	const struct client_script *script = c->observer->script;
	unsigned count = plan->flow_count + plan->trial_count;

	if (script)
		return script->run(script->context, c, err);
	c->progress.rows = count * plan->settings.repeat;
	for (unsigned index = 0; index < count; index++)
		for (c->repeat = 0; c->repeat < plan->settings.repeat; c->repeat++)
			if (run_row(c, index, err))
				return -1;
	return 0;
}

static int run_plan(struct client *c, struct error *err)
{
	struct session *s = c->session;

	if (say_hello(c, err))
		return -1;
	int rc = doctor_examine(s, json_object_get(c->result, "results"), err);

	if (rc)
		return MIN(rc, 0); /* 1 is a doctor's plan with no path to probe */
	if (rails_choose(s, c->result, err) || run_rows(c, err))
		return -1;
	session_send(s, "bye", NULL);
	return 0;
}

int client_run(const struct plan *plan, const struct destination *destination,
	       const struct observer *observer, json_t *result, bool *must_exit, struct error *err)
{
	struct session *s = session_new(plan->settings.timeout_ns, err);
	struct client c = { s,
			    destination,
			    observer,
			    result,
			    json_object_get(result, "ends"),
			    .tick_ns = UNSET,
			    .turn_told = -1 };
	pid_t child = 0;

	json_array_append_new(json_object_get(result, "ends"), machine_to_json());
	if (!s)
		return -1;
	s->plan = *plan;
	if (observer->checkpoint)
		s->so_far_every_ns = SO_FAR_OFTEN_NS;
	s->tick = tick;
	s->interval = show_interval;
	s->tick_context = &c;
	bool failed = host_map_use_file(plan->settings.host_topology, err) ||
		      dial(s, destination, respond_to_parent, &child, err) || run_plan(&c, err);

	if (failed)
		error_in_step(err, s->supervisor.step);
	session_end(s, err);
	child_reap(child, !error_is(err, "peer_silent") && (!failed || *s->theirs.host));
	*must_exit = !session_free(s);
	if (failed)
		return -1;
	return error_held(&c.verdict) ? error_adopt(err, &c.verdict)
				      : result_check_something_ran(result, err);
}
