/* SPDX-License-Identifier: BSD-2-Clause */
/* The client's side of our protocol. */
#include "measure/client.h"

#include "host/machine.h"
#include "host/path.h"
#include "host/spool.h"
#include "measure/doctor.h"
#include "measure/lat_bw.h"
#include "measure/rails.h"
#include "measure/responder.h"
#include "measure/trial.h"
#include "result/intervals.h"
#include "result/result.h"
#include "result/warnings.h"
#include "util/text.h"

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
	struct progress progress;
	uint64_t row_began_ns, tick_ns;
	struct error verdict; /* the first of the trials' */
	uint64_t repeat;
	double turn_told; /* the server's turn of which we have told the user, or -1 */
	struct soak soak;
	struct error unshown; /* an interval could not be shown */
};

static json_t *end_at(const struct client *c, size_t index)
{
	return json_array_get(json_object_get(c->result, "ends"), index);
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
	return side->cfg.leads && work.count != UNSET
		       ? MIN((double)side_progress(side) / (double)work.count / side->cfg.queues, 1)
		       : -1;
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
	json_int_t protocol = json_integer_value(json_object_get(welcome, "protocol"));

	if (protocol < PROTOCOL_OLDEST || protocol > PROTOCOL_NEWEST)
		return fail(err, "protocol", NULL, "%s chose a protocol version that we did not offer",
			    s->peer);
	uint64_t max_time_ns = (uint64_t)json_integer_value(json_object_get(welcome, "max_time_ns"));

	if (max_time_ns && s->plan.settings.forever)
		fprintf(stderr, "rdmameter: %s will end this run after %s, which is its --max-time\n",
			s->peer, show_typed(max_time_ns, UNIT_NS).text);
	s->role.guarded = json_is_true(json_object_get(welcome, "guarded"));
	session_pace(s, (uint64_t)json_integer_value(json_object_get(welcome, "timeout_ns")));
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
	channel_send(&s->channel, "hello",
		     json_pack("{s[ii] sb so}", "protocol", PROTOCOL_OLDEST, PROTOCOL_NEWEST, "verbs",
			       s->with_verbs, "plan", plan_for_peer(&s->plan)));
	if (dial_await_login(s, c->destination, err))
		return -1;
	json_t *welcome = session_take_inventory(s, err) ? NULL : session_expect(s, "welcome", "hello", err);
	int rc = welcome ? take_welcome(c, welcome, err) : -1;

	json_decref(welcome);
	return rc;
}

/* A row of the flow in progress, with no figures yet. */
static json_t *name_row(const struct client *c, uint32_t size_bytes)
{
	const struct flow *flow = c->progress.flow;
	const struct settings *settings = &c->session->plan.settings;
	json_t *params = settings_params(settings), *row = row_new(test_names[flow->test], params, c->repeat);

	if (flow->rate)
		json_object_set_new(params, "rate", json_string(show_typed(flow->rate, UNIT_RATE).text));
	if (flow->loaded)
		json_object_set_new(params, "load", json_true());
	if (settings->load)
		json_object_set_new(row, "load", json_string(flow->loaded ? "loaded" : "idle"));
	json_object_set_new(row, "op", json_string(op_names[flow->op]));
	json_object_set_new(row, "size_bytes", json_integer(size_bytes));
	return row;
}

/* An interval's row is shown and then dropped, so that a soak's memory is bounded. */
static void show_interval(void *context, const struct run_stats *interval)
{
	struct client *c = context;
	const struct test_config *cfg = &c->session->side->cfg;

	if (!c->progress.flow)
		return;
	json_t *row = name_row(c, cfg->size_bytes);

	json_object_set_new(row, "step", json_string("interval"));
	json_object_update_new(row, soak_add(&c->soak, cfg, interval));
	if (c->observer->row(c->observer->context, row, &c->unshown))
		c->session->supervisor.stopping = true;
	json_decref(row);
}

/* Only the leader's count is known: what it sent, and with --bidir only its own direction. */
static void fill_cut_row(json_t *row, const struct test_config *cfg, const struct run_stats *leader)
{
	struct run_stats unfinished = *leader;

	unfinished.whole = false;
	stats_fill_row(row, cfg, &unfinished, &(struct run_stats){ 0 });
	if (json_object_get(row, "operations") || cfg->test != TEST_BW || leader->seconds <= 0)
		return;
	json_t *sent = json_object();

	stats_fill_interval(sent, cfg, leader);
	if (cfg->settings->bidir)
		json_object_set_new(row, "directions", json_pack("[o]", sent));
	else
		json_object_update_new(row, sent);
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
	json_t *row = name_row(c, s->side->cfg.size_bytes);

	fill_cut_row(row, &s->side->cfg, &s->so_far);
	soak_fill_row(&c->soak, row);
	checkpoint(c, row);
	json_decref(row);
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

/* So that a reader of --jsonl can tell a run that finished from one that was killed. */
static void mark_if_last(const struct client *c, json_t *row)
{
	if (c->progress.row == c->progress.rows)
		json_object_set_new(row, "last", json_true());
}

static json_t *make_row(struct client *c, const struct outcome *outcome, const struct error *err)
{
	json_t *row = name_row(c, outcome->cfg.size_bytes);
	bool ended_as_asked = outcome->ran && outcome->cfg.settings->forever && error_is(err, "interrupted");

	if (outcome->ran)
		stats_fill_row(row, &outcome->cfg, outcome_leader(outcome), outcome_follower(outcome));
	else if (outcome_leader(outcome)->sent && !error_is(err, "corrupt"))
		fill_cut_row(row, &outcome->cfg, outcome_leader(outcome));
	if (error_held(err) && !ended_as_asked &&
	    (json_object_get(row, "operations") || json_object_get(row, "directions")))
		json_object_set_new(row, "cut_short", json_true());
	if (error_held(err) || error_held(&outcome->unsupported))
		row_spoil(row, error_held(err) ? err : &outcome->unsupported);
	if (error_is(err, "corrupt"))
		json_array_append_new(json_object_get(c->result, "findings"),
				      json_pack("{ss ss ss}", "kind", "corrupt", "message", err->message,
						"remedy", err->remedy));
	soak_fill_row(&c->soak, row);
	soak_clear(&c->soak);
	advise(c->result, row);
	if (number_at(row, "lost"))
		result_warn_of(
			c->result, "lost",
			"lower --depth, raise --recv-depth, or look for drops in the switches' counters",
			"messages were lost; the figures count only those that arrived");
	return row;
}

static int measure_row(struct client *c, unsigned index, uint64_t repeat, struct error *err)
{
	struct session *s = c->session;
	const struct flow *flow = c->progress.flow = &s->plan.flows[index];
	struct outcome outcome;

	c->repeat = repeat;

	c->row_began_ns = c->tick_ns = rdmm_monotonic_ns();
	channel_send(&s->channel, "row", json_pack("{si}", "flow", index));
	int rc = row_measure(s, flow, &outcome, err) ?: supervisor_interrupted(&s->supervisor, err);
	if (error_held(&c->unshown))
		rc = error_adopt(err, &c->unshown);
	json_t *row = make_row(c, &outcome, err);

	if (!s->supervisor.abandoned)
		node_describe_devices(&s->node, end_at(c, END_NEAR));
	json_object_update(end_at(c, END_FAR), outcome.their_facts);
	outcome_clear(&outcome);
	json_array_append_new(json_object_get(c->result, "results"), row);
	c->progress.flow = NULL;
	c->progress.row++;
	mark_if_last(c, row);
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
		mark_if_last(c, row);
		json_array_append(json_object_get(c->result, "results"), row);
	}
	checkpoint(c, NULL);
}

static int run_trial(struct client *c, unsigned index, uint64_t repeat, struct error *err)
{
	struct session *s = c->session;
	struct trial_results results = { .rows = json_array(), .keep = keep_trial_rows, .context = c };
	json_t *row;
	size_t i;

	c->repeat = repeat;
	c->progress.trial = &s->plan.trials[index];
	c->row_began_ns = c->tick_ns = rdmm_monotonic_ns();
	channel_send(&s->channel, "row", json_pack("{si}", "flow", s->plan.flow_count + index));
	int rc = trial_run(s, c->progress.trial, &results, err);

	if (error_held(&results.warning))
		result_warn(c->result, &results.warning);
	error_adopt(&c->verdict, &results.verdict);
	json_array_foreach(results.rows, i, row)
		rc |= c->observer->row(c->observer->context, row, err);
	json_decref(results.rows);
	return rc;
}

static int converse(struct client *c, struct error *err)
{
	struct session *s = c->session;

	c->progress.rows = (s->plan.flow_count + s->plan.trial_count) * s->plan.settings.repeat;
	int rc = say_hello(c, err) ?: doctor_examine(s, json_object_get(c->result, "results"), err) ?: rails_choose(s, c->result, err);

	if (rc)
		return MIN(rc, 0);
	for (unsigned index = 0; index < s->plan.flow_count; index++)
		for (uint64_t repeat = 0; repeat < s->plan.settings.repeat; repeat++)
			if (measure_row(c, index, repeat, err))
				return -1;
	for (unsigned index = 0; index < s->plan.trial_count; index++)
		for (uint64_t repeat = 0; repeat < s->plan.settings.repeat; repeat++)
			if (run_trial(c, index, repeat, err))
				return -1;
	channel_send(&s->channel, "bye", NULL);
	return 0;
}

int client_run(const struct plan *plan, const struct destination *destination,
	       const struct observer *observer, json_t *result, bool *must_exit, struct error *err)
{
	struct session *s = session_new(plan->settings.timeout_ns, err);
	struct client c = { s, destination, observer, result, .tick_ns = UNSET, .turn_told = -1 };
	pid_t child;

	json_array_append_new(json_object_get(result, "ends"), machine_to_json());
	if (!s)
		return -1;
	s->plan = *plan;
	if (observer->checkpoint)
		s->so_far_every_ns = SO_FAR_OFTEN_NS;
	s->tick = tick;
	s->interval = show_interval;
	s->tick_context = &c;
	int rc = dial(s, destination, respond_to_parent, &child, err) ?: converse(&c, err);

	if (rc && !*err->step)
		TEXT_COPY(err->step, s->supervisor.step);
	session_end(s, err);
	child_reap(child, !error_is(err, "peer_silent") && (!rc || *s->theirs.host));
	*must_exit = !session_free(s);
	if (!rc && error_held(&c.verdict))
		return error_adopt(err, &c.verdict);
	return rc ?: result_check_something_ran(result, err);
}
