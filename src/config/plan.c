/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns settings into flows and trials, and carries them to the far end. */
#include "config/plan.h"

#include "util/json.h"
#include "util/text.h"

#include <strings.h>

const char *const test_names[] = { "lat", "bw", NULL };

enum { SMALL_BYTES = 8, BULK_BYTES = 65536, SURVEY_CONNECTIONS = 20 };
#define SURVEY_TIME_NS (400 * MILLISECOND)

static bool is_swept(const struct plan *plan)
{
	return grid_size(&plan->grid) > 1;
}

static int check_flow(const struct settings *settings, const struct flow *flow, struct error *err)
{
	return settings_check_flow(settings, flow->test == TEST_LAT, flow->rate, flow->loaded, err);
}

static int check_threads(const struct settings *settings, unsigned rails, struct error *err)
{
	if (settings->threads % rails)
		return fail(err, "usage", NULL, "--threads must be a multiple of the number of adapters");
	if (settings->queues < rails)
		return fail(err, "usage", NULL, "--queues must be at least the number of adapters");
	return 0;
}

int plan_settings_for(const struct plan *plan, const struct flow *flow, unsigned rails,
		      struct settings *settings, struct error *err)
{
	struct error why = { 0 };

	if (!is_swept(plan))
		return 0;
	grid_apply(&plan->grid, flow->point, settings);
	settings->swept = true;
	if (check_threads(settings, rails, &why) || settings_check(settings, &why) ||
	    check_flow(settings, flow, &why))
		return fail(err, "unsupported", NULL, "%s", why.message);
	return 0;
}

/* Each combination is checked as its turn comes. But if none can run, that is bad usage. */
static int check_grid(const struct plan *plan, unsigned rails, struct error *err)
{
	struct settings settings = plan->settings;
	struct error first = { 0 };

	if (settings_all_threads(&settings) > LIST_MAX)
		return settings_check(&settings, err);
	for (unsigned i = 0; i < plan->flow_count; i++)
		if (!plan_settings_for(plan, &plan->flows[i], rails, &settings, &first))
			return 0;
	return fail(err, "usage", NULL, "%s", first.message);
}

static int add_flow(struct plan *plan, struct flow flow, struct error *err)
{
	if (plan->flow_count == MAX_FLOWS)
		return fail(err, "usage", NULL, "the lists make more than %d rows", MAX_FLOWS);
	if (op_is_atomic(flow.op))
		flow.size_bytes = ATOMIC_BYTES;
	plan->flows[plan->flow_count++] = flow;
	return is_swept(plan) ? 0 : check_flow(&plan->settings, &flow, err);
}

/* A flow for each combination and rate, and each of those idle and then loaded. */
static int add_variants(struct plan *plan, struct flow flow, struct error *err)
{
	const struct settings *settings = &plan->settings;
	unsigned rates = MAX(settings->rates.count, 1);

	for (unsigned i = 0; i < grid_size(&plan->grid) * rates; i++) {
		flow.point = i / rates;
		flow.rate = settings->rates.count ? settings->rates.item[i % rates] : 0;
		for (int loaded = 0; loaded <= settings->load; loaded++) {
			flow.loaded = loaded;
			if (add_flow(plan, flow, err))
				return -1;
		}
	}
	return 0;
}

int plan_use_rails(struct plan *plan, unsigned rails, struct error *err)
{
	struct settings *settings = &plan->settings;

	if (settings->threads == 1)
		settings->threads = rails;
	if (settings->load)
		settings->load_threads = rails;
	for (struct trial *trial = plan->trials; trial < plan->trials + plan->trial_count; trial++)
		if (trial->kind == TRIAL_CONNECT)
			trial->connect.count = MAX(trial->connect.count, settings->threads);
	if (is_swept(plan))
		return plan->flow_count ? check_grid(plan, rails, err) : 0;
	return check_threads(settings, rails, err) ? -1 : settings_check(settings, err);
}

/* How many rails --device all has is known only when the two ends have met. */
static int choose_threads(struct plan *plan, struct error *err)
{
	struct settings *s = &plan->settings;

	if (rails_named(s) > MAX_RAILS)
		return fail(err, "usage", NULL, "--device names more than %d adapters", MAX_RAILS);
	if (settings_names_all(s) &&
	    (s->interface || strcasecmp(s->device ?: "all", s->peer_device ?: "all") != 0))
		return fail(
			err, "usage", "name the adapters of both ends, or of neither",
			"--device all pairs the rails itself, so it takes no --interface or other device");
	s->all_rails |= settings_names_all(s);
	return plan_use_rails(plan, rails_named(s), err);
}

static int add_trial(struct plan *plan, struct trial trial, struct error *err)
{
	if (plan->trial_count == MAX_TRIALS)
		return fail(err, "usage", NULL, "the lists make more than %d combinations", MAX_TRIALS);
	plan->trials[plan->trial_count++] = trial;
	return trial_check(&trial, &plan->settings, err);
}

static int add_connect_trial(struct plan *plan, enum method method, uint64_t count, uint64_t depth,
			     struct error *err)
{
	return add_trial(plan, (struct trial){ TRIAL_CONNECT, .connect = { method, count, depth } }, err);
}

/* The share of the QP types asked for that carry @op. */
static double share_carrying(const struct plan *plan, enum op op)
{
	const struct list *types = &plan->grid.axes[AXIS_QP_TYPE];
	unsigned carrying = 0;

	for (unsigned i = 0; i < types->count; i++)
		carrying += qp_type_carries(types->item[i], op);
	return types->count ? (double)carrying / types->count : qp_type_carries(plan->settings.qp_type, op);
}

static int check_row_count(const struct plan *plan, const struct list *ops, const struct list *sizes,
			   struct error *err)
{
	const struct settings *s = &plan->settings;
	double rows = 0;

	for (unsigned i = 0; i < ops->count; i++)
		rows += op_is_atomic(ops->item[i]) ? 1 : sizes->count;
	rows *= grid_size(&plan->grid) * MAX(s->rates.count, 1) * (1 + s->load);
	if (rows <= MAX_FLOWS)
		return 0;
	double seconds = rows * (double)s->repeat * (double)row_time_ns(s) / SECOND;
	const char *time = s->count == UNSET ? FORMAT(", which would take %.0f min", seconds / 60 + 0.5) : "";

	return fail(err, "usage", "shorten a list, or split the sweep",
		    "the lists make %.0f rows%s; the most is %d", rows, time, MAX_FLOWS);
}

/* Refuses a sweep in which no row could be what was asked for. */
static int check_sweep(const struct plan *plan, const struct list *ops, struct error *err)
{
	const struct settings *settings = &plan->settings;
	bool carried = false, sized = !settings->sizes.count;

	for (unsigned i = 0; i < ops->count; i++) {
		carried |= share_carrying(plan, ops->item[i]) > 0;
		sized |= !op_is_atomic(ops->item[i]);
	}
	for (unsigned i = 0; i < settings->sizes.count; i++)
		sized |= settings->sizes.item[i] == ATOMIC_BYTES;
	if (!carried)
		return fail(err, "usage", NULL, "--qp-type %s cannot carry --op %s",
			    qp_type_names[settings->qp_type], op_names[ops->item[0]]);
	if (!sized)
		return fail(err, "usage", NULL, "--size: atomic operations are always %d bytes",
			    ATOMIC_BYTES);
	return 0;
}

int plan_sweep(struct plan *plan, enum test test, struct error *err)
{
	const struct settings *settings = &plan->settings;
	struct list ops = settings->ops, sizes = settings->sizes;

	grid_set_widest(&plan->grid, &plan->settings);
	/* Not every EFA can write. */
	bool writes =
		test == TEST_BW && share_carrying(plan, OP_WRITE) == 1 && !settings_qp(settings)->needs_efa;

	if (!ops.count)
		ops.item[ops.count++] = writes ? OP_WRITE : OP_SEND;
	for (unsigned i = 0; i < settings->mix.count; i++, sizes.count = 1)
		sizes.item[0] = MAX(sizes.item[0], WEIGHED_VALUE(settings->mix.item[i]));
	if (!sizes.count)
		sizes.item[sizes.count++] = test == TEST_BW ? BULK_BYTES : SMALL_BYTES;
	if (choose_threads(plan, err) || check_sweep(plan, &ops, err) ||
	    check_row_count(plan, &ops, &sizes, err))
		return -1;
	for (unsigned i = 0; i < ops.count; i++) {
		struct flow flow = { .test = test, .op = ops.item[i], .shrinks = !settings->sizes.count };

		for (unsigned j = 0; j < (op_is_atomic(flow.op) ? 1 : sizes.count); j++) {
			flow.size_bytes = sizes.item[j];
			if (add_variants(plan, flow, err))
				return -1;
		}
	}
	if (settings->forever && plan->flow_count * settings->repeat > 1)
		return fail(err, "usage", "ask for one row, or give each a --time",
			    "--forever would never get past the first of these %llu rows",
			    (unsigned long long)(plan->flow_count * settings->repeat));
	return check_grid(plan, rails_named(settings), err);
}

int plan_survey(struct plan *plan, struct error *err)
{
	if (choose_threads(plan, err))
		return -1;
	if (plan->settings.count == UNSET)
		plan->settings.time_ns = given_or(plan->settings.time_ns, SURVEY_TIME_NS);
	for (enum op op = 0; op < OP_COUNT; op++) {
		if (add_flow(plan, (struct flow){ TEST_LAT, op, SMALL_BYTES, false }, err) ||
		    add_flow(plan, (struct flow){ TEST_BW, op, SMALL_BYTES, false }, err) ||
		    (!op_is_atomic(op) &&
		     add_flow(plan, (struct flow){ TEST_BW, op, BULK_BYTES, true }, err)))
			return -1;
	}
	return add_connect_trial(plan, METHOD_AUTO, MAX(SURVEY_CONNECTIONS, plan->settings.threads), 1, err);
}

int plan_connect(struct plan *plan, const struct conn_lists *lists, struct error *err)
{
	struct list methods = lists->methods;

	if (rails_named(&plan->settings) > 1 || settings_names_all(&plan->settings))
		return fail(err, "usage", NULL, "--device: connect takes one adapter");
	if (!methods.count)
		methods.item[methods.count++] = METHOD_AUTO;
	for (unsigned m = 0; m < methods.count; m++)
		for (unsigned d = 0; d < lists->depths.count; d++)
			for (unsigned c = 0; c < lists->counts.count; c++)
				if (add_connect_trial(plan, methods.item[m], lists->counts.item[c],
						      lists->depths.item[d], err))
					return -1;
	return settings_check(&plan->settings, err);
}

uint64_t row_time_ns(const struct settings *s)
{
	enum { DEFAULT_INTERVALS = 10 };

	return given_or(s->time_ns, s->interval_ns == UNSET ? SECOND : DEFAULT_INTERVALS * s->interval_ns);
}

static double flow_time_ns(const struct settings *s, const struct flow *flow)
{
	if (s->forever || (s->count != UNSET && !flow->rate))
		return 0;
	if (s->count != UNSET)
		return (double)s->count * (double)given_or(s->queues, s->threads) * SECOND /
		       rate_per_second(flow->rate, settings_mean_bytes(s, flow->size_bytes));
	return (double)row_time_ns(s);
}

uint64_t plan_time_ns(const struct plan *plan)
{
	struct settings s = plan->settings;
	double ns = 0;

	for (unsigned i = 0; i < plan->flow_count; i++) {
		grid_apply(&plan->grid, plan->flows[i].point, &s);
		ns += flow_time_ns(&s, &plan->flows[i]) + (double)given_or(s.warmup.ns, 0);
	}
	return (uint64_t)MIN(ns * (double)s.repeat, 0x1p62);
}

/* Trials travel among the flows, and the grid among the settings, so that an older server refuses them by
 * name. */
json_t *plan_for_peer(const struct plan *plan)
{
	json_t *flows = json_array(), *settings = settings_for_peer(&plan->settings);

	for (const struct flow *flow = plan->flows; flow < plan->flows + plan->flow_count; flow++)
		json_array_append_new(
			flows,
			json_pack("{ss ss sI sb sb so* so*}", "test", test_names[flow->test], "op",
				  op_names[flow->op], "size_bytes", (json_int_t)flow->size_bytes, "shrinks",
				  flow->shrinks, "loaded", flow->loaded, "rate",
				  flow->rate ? json_string(show_typed(flow->rate, UNIT_RATE).text) : NULL,
				  "point", flow->point ? json_integer(flow->point) : NULL));
	for (unsigned i = 0; i < plan->trial_count; i++)
		json_array_append_new(flows, trial_for_peer(&plan->trials[i]));
	json_object_set_new(settings, "sweep", grid_to_json(&plan->grid));
	return json_pack("{so so}", "settings", settings, "flows", flows);
}

static int flow_from_peer(struct plan *plan, const json_t *json, struct error *err)
{
	int test = text_find(test_names, text_at(json, "test")),
	    op = text_find(op_names, text_at(json, "op"));
	uint64_t size_bytes = integer_at(json, "size_bytes");

	if (test < 0 || op < 0)
		return fail(err, "refused", "upgrade the server",
			    "this server does not know the test '%.40s %.40s'", text_at(json, "test"),
			    text_at(json, "op"));
	if (size_bytes < 1 || size_bytes > MAX_MESSAGE_BYTES)
		return fail(err, "usage", NULL, "--size is not between 1 and %s",
			    show_typed(MAX_MESSAGE_BYTES, UNIT_BYTES).text);
	struct flow flow = { test,
			     op,
			     size_bytes,
			     flag_at(json, "shrinks"),
			     flag_at(json, "loaded"),
			     .point = integer_at(json, "point") };

	if (json_object_get(json, "rate") && quantity_parse(text_at(json, "rate"), UNIT_RATE, &flow.rate))
		return fail(err, "usage", NULL, "--rate: '%.40s' is not a rate", text_at(json, "rate"));
	for (unsigned i = 0; i < plan->settings.mix.count; i++)
		if (!op_is_atomic(flow.op) && WEIGHED_VALUE(plan->settings.mix.item[i]) > size_bytes)
			return fail(err, "usage", NULL, "--mix has a size above the flow's");
	return add_flow(plan, flow, err);
}

static int test_from_peer(struct plan *plan, const json_t *json, struct error *err)
{
	int kind = text_find(trial_names, text_at(json, "test"));
	struct trial trial;

	if (plan->trial_count && text_find(test_names, text_at(json, "test")) >= 0)
		return fail(err, "protocol", NULL, "the plan has a flow after a trial");
	if (kind < 0)
		return flow_from_peer(plan, json, err);
	if (trial_from_peer(&trial, kind, json_object_get(json, "settings"), err))
		return -1;
	return add_trial(plan, trial, err);
}

int plan_from_peer(struct plan *plan, json_t *json, struct error *err)
{
	json_auto_t *settings = json_copy(json_object_get(json, "settings"));
	json_t *flow;
	size_t i;

	plan->flow_count = plan->trial_count = 0;
	if (grid_from_json(&plan->grid, json_object_get(settings, "sweep"), err))
		return -1;
	json_object_del(settings, "sweep");
	if (settings_from_peer(&plan->settings, settings, err) ||
	    (!is_swept(plan) && settings_check(&plan->settings, err)))
		return -1;
	grid_set_widest(&plan->grid, &plan->settings);
	json_array_foreach(json_object_get(json, "flows"), i, flow)
		if (test_from_peer(plan, flow, err))
			return -1;
	if (!plan->flow_count && !plan->trial_count)
		return fail(err, "protocol", NULL, "the plan has no flows");
	if (is_swept(plan) && plan->trial_count)
		return fail(err, "protocol", NULL, "the plan sweeps a trial");
	return is_swept(plan) ? check_grid(plan, 1, err) : 0;
}
