/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes what one flow on one rail has shown into the result. */
#include "cluster/result.h"

#include "cluster/host_diff.h"
#include "fabric/link_fault.h"
#include "host/process.h"
#include "result/result.h"
#include "util/text.h"

#include <stdlib.h>

void cluster_result_list_ends(json_t *result, const struct cluster_layout *layout)
{
	for (unsigned rail = 0; rail < layout->rail_count; rail++) {
		for (uint32_t i = 0; i < layout->size; i++) {
			json_t *end = json_pack("{ss si si}", "host", layout->hosts[i].name, "rank",
						layout->hosts[i].rank, "rail", rail);

			if (*layout_device(layout, i, rail))
				json_object_set_new(end, "device",
						    text_to_json(layout_device(layout, i, rail)));
			json_array_append_new(json_object_get(result, "ends"), end);
		}
	}
	layout_warn(layout, result);
}

void cluster_result_open(struct cluster_result *out, const struct cluster_request *request,
			 const struct cluster_layout *layout, unsigned rail, const struct flow *flow)
{
	struct settings settings = cluster_settings(request, flow->test);
	json_t *params = settings_params(&settings);
	uint64_t threshold = flow->test == TEST_LAT ? request->latency_threshold : request->threshold;

	*out = (struct cluster_result){
		request->output.result,	    layout, flow, rail, row_new("cluster", params, 0),
		(double)threshold / PERCENT
	};
	out->first_row = json_array_size(json_object_get(out->result, "results"));
	if (request->pattern != PATTERN_PAIRS)
		json_object_set_new(params, "pattern", json_string(pattern_names[request->pattern]));
	if (pattern_contends(request->pattern))
		json_object_set_new(params, "fan",
				    json_integer((json_int_t)MIN(request->fan, layout->size - 1)));
	if (rail)
		json_object_set_new(params, "rail", json_integer(rail));
	object_add(out->row, "{ss ss sI}", "step", test_names[flow->test], "op", op_names[flow->op],
		   "size_bytes", (json_int_t)flow->size_bytes);
}

static int end_index(const struct cluster_result *out, uint32_t host)
{
	return (int)(out->rail * out->layout->size + host);
}

static json_t *end_of(const struct cluster_result *out, uint32_t host)
{
	return json_array_get(json_object_get(out->result, "ends"), end_index(out, host));
}

static const char *name_of(const struct cluster_result *out, uint32_t host)
{
	return out->layout->hosts[host].name;
}

static void update_end(json_t *end, json_t *facts, json_t *counters)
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
static struct error problem_of(const struct cluster_result *out, struct hop dialled, const json_t *json)
{
	struct error problem;

	error_from_json(&problem, json);
	problem.end = end_index(out, number_at(json, "end") == END_FAR ? dialled.to : dialled.from);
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

static void keep_row(struct cluster_result *out, struct hop hop, json_t *row)
{
	json_t *rows = json_object_get(out->result, "results"),
	       *params = json_copy(json_object_get(out->row, "params"));
	json_int_t repeat = 0;

	json_object_del(params, "pattern");
	json_object_del(params, "fan");
	object_add(params, "{ss ss}", "from", name_of(out, hop.from), "to", name_of(out, hop.to));
	for (size_t i = out->first_row; i < json_array_size(rows); i++)
		repeat += json_equal(params, json_object_get(json_array_get(rows, i), "params"));
	object_add(row, "{so sI}", "params", params, "repeat", repeat);
	json_array_append(rows, row);
}

void cluster_result_add_reading(struct cluster_result *out, struct hop hop,
				const struct link_reading *reading)
{
	struct hop dialled = hop_as_dialled(out->flow, hop);
	json_auto_t *details = reading->details;
	json_t *warning;
	size_t i;

	if (!details)
		return;
	for (i = END_NEAR; i <= END_FAR; i++)
		update_end(end_of(out, i == END_NEAR ? dialled.from : dialled.to),
			   json_array_get(json_object_get(details, "ends"), i),
			   json_array_get(json_object_get(details, "counters"), i));
	json_array_foreach(json_object_get(details, "warnings"), i, warning) {
		struct error problem = problem_of(out, dialled, warning);

		warn_once(out->result, &problem);
	}
	if (reading->cell == CELL_FAILED) {
		out->last_failure = problem_of(out, dialled, json_object_get(details, "error"));
		error_adopt(&out->first_failure, &out->last_failure);
	} else if (!json_object_get(out->row, "settings")) {
		json_object_update(out->row, json_object_get(details, "common"));
	}
	if (json_object_get(details, "row"))
		keep_row(out, hop, json_object_get(details, "row"));
}

static double median_line_gbps(const struct cluster_result *out)
{
	float *rates = memory_or_exit(calloc(out->layout->size, sizeof *rates));

	for (uint32_t i = 0; i < out->layout->size; i++)
		rates[i] = (float)number_at(end_of(out, i), "line_gbps");
	double median = median_of(rates, out->layout->size, false);

	free(rates);
	return median;
}

void cluster_result_fill_row(const struct cluster_result *out, json_t *row, const struct link_stats *s)
{
	bool latency = out->flow->test == TEST_LAT;
	double line_gbps = median_line_gbps(out);

	object_add(row, "{sI sI sI sf}", "links", (json_int_t)s->measured + (json_int_t)s->failed, "failed",
		   (json_int_t)s->failed, "slow", (json_int_t)s->slow, "threshold_percent",
		   out->threshold_percent);
	if (s->measured) {
		json_object_set_new(row, latency ? "latency_ns" : "gbps",
				    latency ? json_pack("{so}", "p50", cell_figure(s->median))
					    : cell_figure(s->median));
		object_add(row, "{so so s[ii]}", "best", cell_figure(s->best), "worst", cell_figure(s->worst),
			   "worst_link", s->worst_hop.from, s->worst_hop.to);
	}
	if (s->measured && !latency && line_gbps)
		json_object_set_new(row, "line_share", figure(s->median / line_gbps));
	json_object_set_new(row, "matrix",
			    matrix_to_json(s->matrix, latency ? "p50_ns" : "gbps", end_index(out, 0)));
}

void cluster_result_list_starved(const struct cluster_result *out, json_t *row, const bool *starved)
{
	json_t *links = json_array();

	for (uint32_t from = 0; from < out->layout->size; from++)
		for (uint32_t to = 0; to < out->layout->size; to++)
			if (*starved++)
				json_array_append_new(links, json_pack("[ii]", from, to));
	json_object_set_new(json_object_get(row, "matrix"), "starved", links);
}

void cluster_result_not_judged(struct cluster_result *out, const char *code, const char *remedy,
			       const char *text)
{
	struct error what = { 0 };

	error_set(&what, code, remedy, "%s %s %s on rail %u: %s", test_names[out->flow->test],
		  op_names[out->flow->op], show_bytes(out->flow->size_bytes).text, out->rail, text);
	result_not_judged(out->result, &what);
}

static struct shown show_cell(const struct cluster_result *out, float cell)
{
	return out->flow->test == TEST_LAT ? show_ns(cell) : show_bit_rate(cell);
}

/* With several rails, a host's name is not enough. */
static void name_hosts(const struct cluster_result *out, const struct retested_fault *fault, char *text,
		       size_t room)
{
	const char *interface = out->layout->rails[out->rail].interface;

	text_append(text, room, "%s", name_of(out, fault->host));
	if (fault->other != NO_HOST)
		text_append(text, room, " and %s", name_of(out, fault->other));
	if (out->layout->rail_count > 1)
		text_append(text, room, " (%s, rail %u)",
			    *interface ? interface : text_at(end_of(out, fault->host), "device"), out->rail);
}

static void describe_slowness(const struct cluster_result *out, const struct retested_fault *fault,
			      char *text, size_t room)
{
	static const char *const dirs[] = { "sending", "receiving" };
	const char *joint = "";

	text_append(text, room, fault->other == NO_HOST ? " is slow: " : " are slow only with each other: ");
	for (enum link_dir dir = 0; dir < DIR_COUNT; dir++) {
		if (!fault->figures[dir])
			continue;
		text_append(text, room, "%s%s ", joint, show_cell(out, fault->figures[dir]).text);
		if (fault->other == NO_HOST)
			text_append(text, room, "%s", dirs[dir]);
		else
			text_append(text, room, "from %s",
				    name_of(out, dir == DIR_SEND ? fault->host : fault->other));
		joint = " and ";
	}
	text_append(text, room, ", where a healthy link gives %s (%s of %s)",
		    show_cell(out, fault->baseline).text, op_names[out->flow->op],
		    show_bytes(out->flow->size_bytes).text);
}

static json_t *slowness_to_json(const struct cluster_result *out, const struct retested_fault *fault)
{
	const float *figures = fault->figures;
	const char *one_way = figures[DIR_SEND] ? "sending" : "receiving";

	return json_pack("{ss ss so* so* so}", "direction",
			 figures[DIR_SEND] && figures[DIR_RECV] ? "both" : one_way, "figure",
			 out->flow->test == TEST_LAT ? "p50_ns" : "gbps", "sending",
			 figures[DIR_SEND] ? cell_figure(figures[DIR_SEND]) : NULL, "receiving",
			 figures[DIR_RECV] ? cell_figure(figures[DIR_RECV]) : NULL, "standard",
			 cell_figure(fault->baseline));
}

static const char *remedy_for(const struct cluster_result *out, const struct retested_fault *fault)
{
	if (fault->unreachable && *out->last_failure.remedy && !error_is(&out->last_failure, "stalled"))
		return out->last_failure.remedy;
	if (fault->unreachable)
		return "'rdmameter doctor' from one host to the other tells more";
	if (fault->other == NO_HOST)
		return "check its cable, its switch port and its PCIe slot; 'rdmameter doctor' there tells "
		       "more";
	return "look at the switches and cables on the path between them";
}

static void add_host(const struct cluster_result *out, json_t *finding, uint32_t host)
{
	json_array_append_new(json_object_get(finding, "hosts"), json_string(name_of(out, host)));
	json_array_append_new(json_object_get(finding, "ends"), json_integer(end_index(out, host)));
	host_diff_list(json_object_get(finding, "differences"), json_object_get(out->result, "ends"),
		       end_index(out, 0), out->layout->size, host);
}

void cluster_result_add_fault(struct cluster_result *out, struct retested_fault fault)
{
	bool pair = fault.other != NO_HOST;
	const char *slow_kind = pair ? "slow_pair" : "slow";
	char message[1400] = "";

	if (fault.other < fault.host)
		fault = (struct retested_fault){ fault.unreachable,
						 fault.other,
						 fault.host,
						 { fault.figures[DIR_RECV], fault.figures[DIR_SEND] },
						 fault.baseline };
	name_hosts(out, &fault, message, sizeof message);
	if (fault.unreachable)
		text_append(message, sizeof message,
			    pair ? " cannot reach each other: %s" : " cannot be reached: %s",
			    out->last_failure.message);
	else
		describe_slowness(out, &fault, message, sizeof message);
	json_t *finding =
		json_pack("{ss s[] s[] si so ss s[]}", "kind", fault.unreachable ? "unreachable" : slow_kind,
			  "hosts", "ends", "rail", out->rail, "message", text_to_json(message), "remedy",
			  remedy_for(out, &fault), "differences");

	add_host(out, finding, fault.host);
	if (pair)
		add_host(out, finding, fault.other);
	json_object_update_new(finding, fault.unreachable ? json_pack("{ss}", "code", out->last_failure.code)
							  : slowness_to_json(out, &fault));
	json_array_append_new(json_object_get(out->result, "findings"), finding);
}

void cluster_result_add_unexplained(struct cluster_result *out, const struct unexplained_links *left)
{
	object_add(out->row, "{sI sI sI}", "starved_suspects", (json_int_t)left->starved, "cleared",
		   (json_int_t)left->cleared + (json_int_t)left->recovered, "untested",
		   (json_int_t)left->untested);
	if (left->recovered)
		result_warn_of(out->result, "intermittent", "look for a flapping link, or raise --timeout",
			       "links that failed once, and worked when tried again: %zu, such as %s to %s",
			       left->recovered, name_of(out, left->first_recovered.from),
			       name_of(out, left->first_recovered.to));
	if (left->starved)
		cluster_result_not_judged(
			out, "starved", STARVED_REMEDY,
			FORMAT("links that were bad only while starved of CPU time: %zu", left->starved));
	if (!left->untested)
		return;
	result_warn_of(
		out->result, "untested",
		"raise --retest-time; if those tested were cleared, the fabric is congested",
		"bad links that there was no time to test again, so that nothing is blamed for them: %zu",
		left->untested);
	cluster_result_not_judged(out, "untested", "raise --retest-time",
				  FORMAT("bad links that were not tested again: %zu", left->untested));
}

void cluster_result_give_up(struct cluster_result *out, struct error *no_link_works)
{
	struct error *first = &out->first_failure, why = { .end = first->end };

	/* The only pair has already been found unreachable. */
	if (!error_held(first)) {
		error_set(&why, "no_path", NULL, "no link was left to try");
		row_set_error(out->row, &why);
		return;
	}
	error_set(&why, first->code, first->remedy, "no link works; the first failed thus: %s",
		  first->message);
	TEXT_COPY(why.step, first->step);
	row_set_error(out->row, error_is(first, "unsupported") ? first : &why);
	if (!error_is(first, "unsupported"))
		error_adopt(no_link_works, &why);
}
