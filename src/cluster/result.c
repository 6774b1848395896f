/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes what one flow on one rail has shown into the result. */
#include "cluster/result.h"

#include "cluster/host_diff.h"
#include "result/result.h"
#include "util/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void cluster_result_list_ends(json_t *result, const struct roster *roster)
{
	for (unsigned rail = 0; rail < roster->rail_count; rail++) {
		for (uint32_t i = 0; i < roster->size; i++) {
			json_t *end = json_pack("{ss si si}", "host", roster->members[i].name, "rank",
						roster->members[i].rank, "rail", rail);

			if (*roster_device(roster, i, rail))
				json_object_set_new(end, "device",
						    text_to_json(roster_device(roster, i, rail)));
			json_array_append_new(json_object_get(result, "ends"), end);
		}
	}
	if (roster->idle_ranks)
		result_warn_of(result, "idle_ranks", "start one rank on each host",
			       "only the first rank of each host took part");
	if (roster->one_host)
		result_warn_of(result, "one_host", "start one rank on each host",
			       "all ranks are on one host, so no traffic crossed the fabric");
	roster_warn(roster, result);
}

void cluster_result_open(struct cluster_result *d, const struct cluster_request *request,
			 const struct roster *roster, unsigned rail, const struct flow *flow)
{
	struct settings settings = cluster_settings(request, flow->test);
	json_t *params = settings_params(&settings);
	uint64_t threshold = flow->test == TEST_LAT ? request->latency_threshold : request->threshold;

	*d = (struct cluster_result){
		request->output.result,	    roster, flow, rail, row_new("cluster", params, 0),
		(double)threshold / PERCENT
	};
	d->first_row = json_array_size(json_object_get(d->result, "results"));
	if (request->pattern != PATTERN_PAIRS)
		json_object_set_new(params, "pattern", json_string(pattern_names[request->pattern]));
	if (pattern_contends(request->pattern))
		json_object_set_new(params, "fan",
				    json_integer((json_int_t)MIN(request->fan, roster->size - 1)));
	if (rail)
		json_object_set_new(params, "rail", json_integer(rail));
	json_object_update_new(d->row,
			       json_pack("{ss ss sI}", "step", test_names[flow->test], "op",
					 op_names[flow->op], "size_bytes", (json_int_t)flow->size_bytes));
}

void cluster_result_close(struct cluster_result *d)
{
	json_decref(d->row);
}

static int end_index(const struct cluster_result *d, uint32_t member)
{
	return (int)(d->rail * d->roster->size + member);
}

static json_t *end_of(const struct cluster_result *d, uint32_t member)
{
	return json_array_get(json_object_get(d->result, "ends"), end_index(d, member));
}

static const char *name_of(const struct cluster_result *d, uint32_t member)
{
	return d->roster->members[member].name;
}

static void learn_of_end(json_t *end, json_t *facts, json_t *counters)
{
	const char *name;
	json_t *change;

	json_object_del(facts, "host");
	json_object_update(end, facts);
	json_object_foreach(counters, name, change) {
		if (!json_object_get(end, "counters"))
			json_object_set_new(end, "counters", json_object());
		json_t *sums = json_object_get(end, "counters");

		json_object_set_new(
			sums, name,
			json_integer((json_int_t)(number_at(sums, name) + json_number_value(change))));
	}
}

/* A link's problem has END_NEAR or END_FAR where the result needs an index into all the ends. */
static struct error problem_of(const struct cluster_result *d, struct hop dialled, const json_t *json)
{
	struct error problem;

	error_from_json(&problem, json);
	problem.end = end_index(d, number_at(json, "end") == END_FAR ? dialled.to : dialled.from);
	return problem;
}

/* Thousands of links may give the same advice; the ends' counters keep the figures. */
static void warn_once(json_t *result, const struct error *warning)
{
	json_t *old;
	size_t i;

	json_array_foreach(json_object_get(result, "warnings"), i, old)
		if (error_is(warning, text_at(old, "code")))
			return;
	result_warn(result, warning);
}

static void keep_row(struct cluster_result *d, struct hop hop, json_t *row)
{
	json_t *rows = json_object_get(d->result, "results"),
	       *params = json_copy(json_object_get(d->row, "params"));
	json_int_t repeat = 0;

	json_object_del(params, "pattern");
	json_object_del(params, "fan");
	json_object_update_new(params,
			       json_pack("{ss ss}", "from", name_of(d, hop.from), "to", name_of(d, hop.to)));
	for (size_t i = d->first_row; i < json_array_size(rows); i++)
		repeat += json_equal(params, json_object_get(json_array_get(rows, i), "params"));
	json_object_update_new(row, json_pack("{so sI}", "params", params, "repeat", repeat));
	json_array_append(rows, row);
}

void cluster_result_take(struct cluster_result *d, struct hop hop, struct link_reading *reading)
{
	struct hop dialled = hop_as_dialled(d->flow, hop);
	json_t *details = reading->details, *warning;
	size_t i;

	if (!details)
		return;
	for (i = END_NEAR; i <= END_FAR; i++)
		learn_of_end(end_of(d, i == END_NEAR ? dialled.from : dialled.to),
			     json_array_get(json_object_get(details, "ends"), i),
			     json_array_get(json_object_get(details, "counters"), i));
	json_array_foreach(json_object_get(details, "warnings"), i, warning) {
		struct error problem = problem_of(d, dialled, warning);

		warn_once(d->result, &problem);
	}
	if (reading->cell == CELL_FAILED) {
		d->last_failure = problem_of(d, dialled, json_object_get(details, "error"));
		error_adopt(&d->first_failure, &d->last_failure);
	} else if (!json_object_get(d->row, "settings")) {
		json_object_update(d->row, json_object_get(details, "common"));
	}
	if (json_object_get(details, "row"))
		keep_row(d, hop, json_object_get(details, "row"));
	json_decref(details);
	reading->details = NULL;
}

/* A cell has about seven digits. */
static json_t *cell_figure(float cell)
{
	char digits[32];

	snprintf(digits, sizeof digits, "%.6g", cell);
	return json_real(strtod(digits, NULL));
}

static double median_line_gbps(const struct cluster_result *d)
{
	float *rates = calloc(d->roster->size, sizeof *rates);

	for (uint32_t i = 0; rates && i < d->roster->size; i++)
		rates[i] = (float)number_at(end_of(d, i), "line_gbps");
	double median = rates ? median_of(rates, d->roster->size, false) : 0;

	free(rates);
	return median;
}

void cluster_result_fill_row(const struct cluster_result *d, json_t *row, const struct link_stats *s)
{
	bool latency = d->flow->test == TEST_LAT;
	double line_gbps = median_line_gbps(d);

	json_object_update_new(row, json_pack("{sI sI sI sf}", "links",
					      (json_int_t)s->measured + (json_int_t)s->failed, "failed",
					      (json_int_t)s->failed, "slow", (json_int_t)s->slow,
					      "threshold_percent", d->threshold_percent));
	if (s->measured) {
		json_object_set_new(row, latency ? "latency_ns" : "gbps",
				    latency ? json_pack("{so}", "p50", cell_figure(s->median))
					    : cell_figure(s->median));
		json_object_update_new(row, json_pack("{so so s[ii]}", "best", cell_figure(s->best), "worst",
						      cell_figure(s->worst), "worst_link", s->worst_hop.from,
						      s->worst_hop.to));
	}
	if (s->measured && !latency && line_gbps)
		json_object_set_new(row, "line_share", figure(s->median / line_gbps));
	json_object_set_new(row, "matrix",
			    matrix_to_json(s->matrix, latency ? "p50_ns" : "gbps", end_index(d, 0)));
}

void cluster_result_list_starved(const struct cluster_result *d, json_t *row, const bool *starved)
{
	json_t *links = json_array();

	for (uint32_t from = 0; from < d->roster->size; from++)
		for (uint32_t to = 0; to < d->roster->size; to++)
			if (*starved++)
				json_array_append_new(links, json_pack("[ii]", from, to));
	json_object_set_new(json_object_get(row, "matrix"), "starved", links);
}

void cluster_result_not_judged(struct cluster_result *d, const char *code, const char *remedy,
			       const char *format, ...)
{
	struct error what = { 0 };
	char text[400];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	error_set(&what, code, remedy, "%s %s %s on rail %u: %s", test_names[d->flow->test],
		  op_names[d->flow->op], show_bytes(d->flow->size_bytes).text, d->rail, text);
	result_not_judged(d->result, &what);
}

static struct shown show_cell(const struct cluster_result *d, float cell)
{
	return d->flow->test == TEST_LAT ? show_ns(cell) : show_bit_rate(cell);
}

/* With several rails, a host's name is not enough. */
static void name_culprits(const struct cluster_result *d, const struct cause *cause, char *text, size_t room)
{
	const json_t *end = end_of(d, cause->host);
	const char *adapter =
		*d->roster->rails[d->rail].interface ? d->roster->rails[d->rail].interface : text_at(end, "device");

	text_append(text, room, "%s", name_of(d, cause->host));
	if (cause->other != NOBODY)
		text_append(text, room, " and %s", name_of(d, cause->other));
	if (d->roster->rail_count > 1)
		text_append(text, room, " (%s, rail %u)", adapter, d->rail);
}

static void describe_slowness(const struct cluster_result *d, const struct cause *cause, char *text,
			      size_t room)
{
	static const char *const ways[] = { "sending", "receiving" };
	const char *joint = "";

	text_append(text, room, cause->other == NOBODY ? " is slow: " : " are slow only with each other: ");
	for (enum way way = 0; way < WAY_COUNT; way++) {
		if (!cause->figures[way])
			continue;
		text_append(text, room, "%s%s ", joint, show_cell(d, cause->figures[way]).text);
		if (cause->other == NOBODY)
			text_append(text, room, "%s", ways[way]);
		else
			text_append(text, room, "from %s",
				    name_of(d, way == WAY_SENDING ? cause->host : cause->other));
		joint = " and ";
	}
	text_append(text, room, ", where a sound link gives %s (%s of %s)",
		    show_cell(d, cause->standard).text, op_names[d->flow->op],
		    show_bytes(d->flow->size_bytes).text);
}

static json_t *slowness_to_json(const struct cluster_result *d, const struct cause *cause)
{
	const float *figures = cause->figures;

	return json_pack("{ss ss so* so* so}", "direction",
			 !figures[WAY_RECEIVING] ? "sending"
			 : !figures[WAY_SENDING] ? "receiving"
						 : "both",
			 "figure", d->flow->test == TEST_LAT ? "p50_ns" : "gbps", "sending",
			 figures[WAY_SENDING] ? cell_figure(figures[WAY_SENDING]) : NULL, "receiving",
			 figures[WAY_RECEIVING] ? cell_figure(figures[WAY_RECEIVING]) : NULL, "standard",
			 cell_figure(cause->standard));
}

static const char *remedy_for(const struct cluster_result *d, const struct cause *cause)
{
	if (cause->unreachable)
		return *d->last_failure.remedy && !error_is(&d->last_failure, "stalled")
			       ? d->last_failure.remedy
			       : "'rdmameter doctor' from one host to the other tells more";
	return cause->other == NOBODY ? "check its cable, its switch port and its PCIe slot; 'rdmameter "
					"doctor' there tells more"
				      : "look at the switches and cables on the path between them";
}

void cluster_result_add_fault(struct cluster_result *d, const struct cause *cause)
{
	json_t *hosts = json_array(), *ends = json_array(), *differences = json_array();
	struct hop pair = { MIN(cause->host, cause->other), MAX(cause->host, cause->other) };
	struct cause ordered = *cause;
	char message[1400] = "";

	if (pair.from != cause->host)
		ordered = (struct cause){ cause->unreachable,
					  pair.from,
					  pair.to,
					  { cause->figures[WAY_RECEIVING], cause->figures[WAY_SENDING] },
					  cause->standard };
	for (uint32_t member = pair.from; member != NOBODY; member = member == pair.to ? NOBODY : pair.to) {
		json_array_append_new(hosts, json_string(name_of(d, member)));
		json_array_append_new(ends, json_integer(end_index(d, member)));
		host_diff_list(differences, json_object_get(d->result, "ends"), end_index(d, 0),
			       d->roster->size, member);
	}
	name_culprits(d, &ordered, message, sizeof message);
	if (cause->unreachable)
		text_append(message, sizeof message,
			    cause->other == NOBODY ? " cannot be reached: %s"
						   : " cannot reach each other: %s",
			    d->last_failure.message);
	else
		describe_slowness(d, &ordered, message, sizeof message);
	json_t *finding =
		json_pack("{ss so so si so ss so}", "kind",
			  cause->unreachable	   ? "unreachable"
			  : cause->other == NOBODY ? "slow"
						   : "slow_pair",
			  "hosts", hosts, "ends", ends, "rail", d->rail, "message", text_to_json(message),
			  "remedy", remedy_for(d, cause), "differences", differences);

	json_object_update_new(finding, cause->unreachable ? json_pack("{ss}", "code", d->last_failure.code)
							   : slowness_to_json(d, &ordered));
	json_array_append_new(json_object_get(d->result, "findings"), finding);
}

void cluster_result_account_for(struct cluster_result *d, const struct leftovers *left)
{
	json_object_update_new(d->row,
			       json_pack("{sI sI sI}", "starved_suspects", (json_int_t)left->starved,
					 "cleared", (json_int_t)left->cleared + (json_int_t)left->recovered,
					 "untested", (json_int_t)left->untested));
	if (left->recovered)
		result_warn_of(d->result, "intermittent", "look for a flapping link, or raise --timeout",
			       "links that failed once, and worked when tried again: %zu, such as %s to %s",
			       left->recovered, name_of(d, left->first_recovered.from),
			       name_of(d, left->first_recovered.to));
	if (left->starved)
		cluster_result_not_judged(d, "starved", STARVED_REMEDY,
					  "links that were bad only while starved of CPU time: %zu",
					  left->starved);
	if (!left->untested)
		return;
	result_warn_of(
		d->result, "untested",
		"raise --retest-time; if those tested were cleared, the fabric is congested",
		"bad links that there was no time to test again, so that nothing is blamed for them: %zu",
		left->untested);
	cluster_result_not_judged(d, "untested", "raise --retest-time",
				  "bad links that were not tested again: %zu", left->untested);
}

void cluster_result_give_up(struct cluster_result *d, struct error *hopeless)
{
	struct error *first = &d->first_failure, why = { .end = first->end };

	/* The only pair has already been found unreachable. */
	if (!error_held(first)) {
		error_set(&why, "no_path", NULL, "no link was left to try");
		row_spoil(d->row, &why);
		return;
	}
	error_set(&why, first->code, first->remedy, "no link works; the first failed thus: %s",
		  first->message);
	TEXT_COPY(why.step, first->step);
	row_spoil(d->row, error_is(first, "unsupported") ? first : &why);
	if (!error_is(first, "unsupported"))
		error_adopt(hopeless, &why);
}
