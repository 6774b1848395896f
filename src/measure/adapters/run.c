/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures the rails one by one and all at once, and measures again whatever falls short. */
#include "measure/adapters/run.h"

#include "measure/adapters/verdict.h"
#include "measure/pairing.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/json.h"
#include "util/text.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_DEPTH = 64, MOST_DEPTH = 4096 };
#define LATENCY_NS (100 * MILLISECOND)
#define QUEUED_NS (100 * MILLISECOND) /* longer than a busy host keeps a thread waiting */

enum stage { STAGE_ALONE, STAGE_ACROSS, STAGE_LATENCY, STAGE_TOGETHER };

/* The attempts at one row. The best stands, and the others say in their params which they were. */
struct attempts {
	unsigned count, standing_number;
	json_t *standing;
	double starved_gbps; /* what the queues are made deep enough for; 0 until an attempt is starved */
};

struct adapters_test {
	const struct adapters_request *request;
	struct client *client;
	struct session *session;
	struct plan plan;
	uint64_t max_depth;
	struct adapters_figures figures;
	struct attempts alone[MAX_RAILS], latencies[MAX_RAILS], together;
	bool together_passed, finished;

	/* Of the row in progress. */
	enum stage stage;
	struct attempts *attempts;
	struct rail_figure *figure;
	struct rail_latency *latency;
};

static int make_plan(struct plan *plan, const struct adapters_request *request, enum test test,
		     unsigned rails, struct error *err)
{
	struct settings *settings = &plan->settings;

	*plan = (struct plan){ request->settings };
	settings->all_rails = true;
	settings->device = settings->peer_device = NULL;
	if (test == TEST_BW) {
		settings->sizes = (struct list){ 1, { request->size_bytes } };
		settings->depth = given_or(settings->depth, FIRST_DEPTH);
		settings->threads *= rails;
		settings->queues = settings->queues == UNSET ? UNSET : settings->queues * rails;
	} else {
		settings->threads = 1;
		settings->queues = settings->depth = UNSET;
		settings->time_ns = MIN(settings->time_ns, LATENCY_NS);
	}
	int rc = plan_sweep(plan, test, err);

	settings->device = request->settings.device;
	settings->peer_device = request->settings.peer_device;
	return rc;
}

/* It is not measured. It has the rails paired and described. */
static int make_first_plan(struct plan *plan, const struct adapters_request *request, struct error *err)
{
	*plan = (struct plan){ request->settings };
	plan->settings.all_rails = true;
	plan->settings.threads = 1;
	plan->settings.queues = UNSET;
	if (!plan->settings.device && !plan->settings.peer_device)
		plan->settings.device = "all";
	return plan_sweep(plan, TEST_BW, err);
}

int adapters_check(const struct adapters_request *request, struct error *err)
{
	struct plan *plan = new_array(0, struct plan);
	int rc = make_first_plan(plan, request, err) ? -1 : make_plan(plan, request, TEST_BW, 1, err);

	free(plan);
	return rc;
}

/*
 * A port that is looped back can beat its line rate, which says nothing against one that only meets it. Any
 * other that does so states too low a rate, as every EFA does under an older driver.
 */
static struct rail_figure figure_of(const struct adapters_test *t, const json_t *entry)
{
	const json_t *end = json_array_get(json_object_get(t->figures.result, "ends"), END_NEAR);
	bool software = adapter_is_software(text_at(end, "firmware"), text_at(end, "pci"));
	double gbps = number_at(entry, "gbps"), share = number_at(entry, "line_share");
	double line_gbps = share && !software ? round(1000 * gbps / share) / 1000 : 0;

	if (line_gbps && path_is_looped_back(&t->session->pairs->path))
		gbps = MIN(gbps, line_gbps);
	return (struct rail_figure){ gbps, line_gbps,
				     gbps && !flag_at(entry, "starved") && !flag_at(entry, "cpu_bound") };
}

/* Returns whether @now is the best so far. */
static bool add_attempt(struct rail_figure *figure, struct rail_figure now)
{
	bool is_best = now.gbps >= figure->gbps;

	figure->gbps = MAX(figure->gbps, now.gbps);
	figure->line_gbps = MAX(figure->line_gbps, now.line_gbps);
	figure->trusted += now.trusted;
	return is_best;
}

/* That of the fastest starved rail, unless the slowest would then take too long to empty its queue; or 0. */
static double starved_gbps(const json_t *row)
{
	double lowest = INFINITY, highest = 0;
	json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(row, "adapters"), i, entry) {
		lowest = MIN(lowest, number_at(entry, "gbps"));
		if (flag_at(entry, "starved"))
			highest = MAX(highest, number_at(entry, "gbps"));
	}
	return MIN(highest, 4 * lowest);
}

static void keep_row(struct attempts *attempts, json_t *row, bool stands)
{
	json_t *other = stands ? attempts->standing : row;

	attempts->count++;
	attempts->starved_gbps = starved_gbps(row) ?: attempts->starved_gbps;
	json_object_set_new(json_object_get(other, "params"), "attempt",
			    json_integer(stands ? attempts->standing_number : attempts->count));
	if (!stands)
		return;
	attempts->standing = row;
	attempts->standing_number = attempts->count;
}

/* All must pass in one attempt: a rail whose neighbour was starved had the shared link to itself. */
static void take_together(struct adapters_test *t, json_t *row)
{
	struct adapters_figures *f = &t->figures;
	bool passed = true, settled = true;

	for (unsigned i = 0; i < t->session->pair_count; i++) {
		struct rail_figure now = figure_of(t, json_array_get(json_object_get(row, "adapters"), i));

		f->together[i].line_gbps = now.line_gbps ?: f->together[i].line_gbps;
		if (!figure_is_short(&now, least_together(f, i))) {
			f->passed_together[i] = true;
			continue;
		}
		if (now.trusted)
			add_attempt(&f->together[i], now);
		passed = false;
		settled &= figure_is_fault(&f->together[i], least_together(f, i));
	}
	keep_row(t->attempts, row, true);
	t->together_passed = passed;
	t->finished = settled || t->attempts->count == ATTEMPTS;
}

static void take_latency(struct adapters_test *t, json_t *row, const json_t *entry)
{
	double ns = number_at(json_object_get(entry, "latency_ns"), "p50");
	bool is_best = !t->latency->ns || (ns && ns < t->latency->ns);

	if (is_best)
		t->latency->ns = ns;
	t->latency->trusted += ns && !flag_at(entry, "starved");
	keep_row(t->attempts, row, is_best);
	t->finished = t->session->pair_count == 1;
}

static void mark_row(void *context, json_t *row)
{
	static const char *const steps[] = { "alone", "across", "alone", "together" };
	struct adapters_test *t = context;
	const json_t *first = json_array_get(json_object_get(row, "adapters"), 0);
	json_t *params = json_object_get(row, "params");

	json_object_set_new(row, "step", json_string(steps[t->stage]));
	if (t->request->settings.depth == UNSET)
		json_object_del(params, "depth"); /* it was chosen, and is in the row's settings */
	if (t->stage != STAGE_TOGETHER)
		json_object_set(params, "adapter", json_object_get(first, "device"));
	if (t->stage == STAGE_ACROSS)
		json_object_set(params, "peer_adapter", json_object_get(first, "peer_device"));
	if (t->stage == STAGE_TOGETHER)
		take_together(t, row);
	else if (t->stage == STAGE_LATENCY)
		take_latency(t, row, first);
	else
		keep_row(t->attempts, row, add_attempt(t->figure, figure_of(t, first)));
	if (t->finished)
		json_object_set_new(row, "last", json_true());
}

/* With enough writes queued, and a longer window, a thread can wait for its CPU and change nothing. */
static void allow_for_starving(struct adapters_test *t)
{
	struct settings *settings = &t->plan.settings;
	double writes = t->attempts->starved_gbps / 8 * QUEUED_NS / (double)t->request->size_bytes;
	uint64_t queues = howmany(given_or(settings->queues, settings->threads), settings->threads);

	if (t->request->settings.depth == UNSET)
		settings->depth = MAX(FIRST_DEPTH, MIN((uint64_t)writes, t->max_depth) / queues);
	settings->time_ns <<= MIN(t->attempts->count, 2);
}

static int measure(struct adapters_test *t, const struct rail_pair *pairs, unsigned count, struct error *err)
{
	if (make_plan(&t->plan, t->request, t->stage == STAGE_LATENCY ? TEST_LAT : TEST_BW, count, err))
		return -1;
	if (t->stage != STAGE_LATENCY && t->attempts->starved_gbps)
		allow_for_starving(t);
	return client_measure(t->client, &t->plan, pairs, count, err);
}

static bool needs_attempt(const struct adapters_test *t, double least_gbps)
{
	return t->attempts->count < ATTEMPTS && figure_is_short(t->figure, least_gbps) &&
	       !figure_is_fault(t->figure, least_gbps);
}

/* Round by round, since a rail is held against the others, and so that a brief disturbance has passed. */
static int measure_alone(struct adapters_test *t, struct error *err)
{
	t->stage = STAGE_ALONE;
	for (unsigned round = 0; round < ATTEMPTS; round++) {
		for (unsigned i = 0; i < t->session->pair_count; i++) {
			t->attempts = &t->alone[i];
			t->figure = &t->figures.alone[i];
			if (needs_attempt(t, least_alone(&t->figures, i)) &&
			    measure(t, &t->session->pairs[i], 1, err))
				return -1;
		}
	}
	judge_alone(&t->figures);
	return 0;
}

static int measure_across(struct adapters_test *t, unsigned near, unsigned far, bool *unreached,
			  struct error *err)
{
	struct session *s = t->session;
	struct rail_pair pair = { .numbers = { s->pairs[near].numbers[END_NEAR],
					       s->pairs[far].numbers[END_FAR] } };
	struct rail_figure figure = { 0 };
	struct attempts attempts = { 0 };
	struct error verdict = { 0 };

	if (!path_between(&pair.path, s, &s->ours.ports[s->pairs[near].path.near_index],
			  &s->theirs.ports[s->pairs[far].path.far_index], &verdict) &&
	    (node_close(&s->node, &s->supervisor, err) || path_try(s, &pair.path, &verdict, err)))
		return -1;
	*unreached = error_held(&verdict);
	if (*unreached)
		return 0;
	t->attempts = &attempts;
	t->figure = &figure;
	int rc = 0;

	while (!rc && needs_attempt(t, least_across(&t->figures, near, far)))
		rc = measure(t, &pair, 1, err);
	if (!rc)
		judge_across(&t->figures, near, far, &figure);
	t->attempts = NULL;
	t->figure = NULL;
	return rc;
}

static int measure_every_pair(struct adapters_test *t, struct error *err)
{
	t->stage = STAGE_ACROSS;
	for (unsigned near = 0; near < t->session->pair_count; near++) {
		bool unreached[MAX_RAILS] = { 0 };

		for (unsigned far = 0; far < t->session->pair_count; far++)
			if (far != near && measure_across(t, near, far, &unreached[far], err))
				return -1;
		judge_unreached(&t->figures, near, unreached);
	}
	return 0;
}

static int measure_latency(struct adapters_test *t, struct error *err)
{
	t->stage = STAGE_LATENCY;
	for (unsigned round = 0; round < ATTEMPTS; round++) {
		for (unsigned i = 0; i < t->session->pair_count; i++) {
			t->attempts = &t->latencies[i];
			t->latency = &t->figures.latency[i];
			bool is_open =
				latency_is_high(&t->figures, i) && t->latency->trusted < ATTEMPTS_TO_FAULT;

			if ((!round || is_open) && measure(t, &t->session->pairs[i], 1, err))
				return -1;
		}
	}
	judge_latency(&t->figures);
	return 0;
}

static int measure_together(struct adapters_test *t, struct error *err)
{
	t->stage = STAGE_TOGETHER;
	t->attempts = &t->together;
	while (!t->finished)
		if (measure(t, t->session->pairs, t->session->pair_count, err))
			return -1;
	if (!t->together_passed)
		judge_together(&t->figures);
	return 0;
}

static int run(void *context, struct client *client, struct error *err)
{
	struct adapters_test *t = context;

	t->client = client;
	t->figures.session = t->session = client_session(client);
	t->max_depth = MOST_DEPTH;
	for_each_rail(rail, &t->session->node)
		t->max_depth = MIN(t->max_depth, rail->device.caps.max_depth / 2);
	if (make_plan(&t->plan, t->request, TEST_BW, t->session->pair_count, err) || measure_alone(t, err) ||
	    (t->request->every_pair && measure_every_pair(t, err)) || measure_latency(t, err))
		return -1;
	return t->finished ? 0 : measure_together(t, err);
}

int adapters_run(const struct adapters_request *request, const struct destination *destination,
		 const struct observer *observer, json_t *result, bool *must_exit, struct error *err)
{
	struct adapters_test *t = new_array(0, struct adapters_test);
	struct client_script script = { run, mark_row, t };
	struct observer scripted = *observer;

	t->request = request;
	t->figures.result = result;
	scripted.script = &script;
	int rc = make_first_plan(&t->plan, request, err);

	if (!rc)
		rc = client_run(&t->plan, destination, &scripted, result, must_exit, err);
	free(t);
	return rc;
}
