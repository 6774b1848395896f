/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes what one flow on one rail has shown into the result. */
#include "cluster/result.h"

#include "cluster/host_diff.h"
#include "report/read/read.h"
#include "result/facts.h"
#include "result/packed_matrix.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/hostlist.h"
#include "util/json.h"
#include "util/text.h"

#include <string.h>

/* For one matrix. Each row has some kilobytes, and each comparison looks at every host. */
enum { MOST_RETEST_ROWS = 128, MOST_COMPARED = 256 };

/* Read back, a number takes six times the memory of its text. */
#define MOST_PLAIN_BYTES (64 * MIB)

/* Room for an end, and for what goes with a matrix: retests, starved links and findings. */
enum { END_BYTES = 1024, BYTES_BESIDE_MATRIX_PER_HOST = 1024, MOST_STARVED_PACKED_PER_HOST = 16 };

int cluster_result_plan(const struct cluster_request *request, const struct cluster_layout *layout,
			size_t links, bool *packed, struct error *err)
{
	double matrices = (double)layout->rail_count * request->flow_count;
	double plain_bytes = matrices * matrix_json_bytes(layout->size, links);
	double packed_bytes = matrices * layout->size * (double)packed_line_bytes(layout->size);

	*packed = plain_bytes > MOST_PLAIN_BYTES && packed_bytes < plain_bytes;
	double bytes = (*packed ? packed_bytes : plain_bytes) +
		       layout->size * ((double)layout->rail_count * END_BYTES +
				       matrices * BYTES_BESIDE_MATRIX_PER_HOST);

	if (bytes <= READ_MOST_BYTES)
		return 0;
	return fail(err, "usage", "measure fewer rails or tests in one run, or use --pattern quick",
		    "%.0f matrices of %u hosts would make a result of %.0f MiB, and %llu MiB is the most "
		    "that is read",
		    matrices, layout->size, bytes / MIB, READ_MOST_BYTES / MIB);
}

void cluster_result_list_ends(json_t *result, const struct cluster_layout *layout)
{
	for (unsigned rail = 0; rail < layout->rail_count; rail++) {
		for (uint32_t i = 0; i < layout->size; i++) {
			json_t *end = json_pack("{ss si si}", "host", layout->hosts[i].name, "rank",
						layout->hosts[i].rank, "rail", rail);

			if (*layout_device(layout, i, rail))
				json_object_set_new(end, "device",
						    text_to_json(layout_device(layout, i, rail)));
			layout_describe_end(layout, i, rail, end);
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

	*out = (struct cluster_result){ .result = request->output.result,
					.layout = layout,
					.flow = flow,
					.rail = rail,
					.row = row_new("cluster", params, 0),
					.retests = json_array(),
					.names = new_array(layout->size, const char *),
					.failures = new_array(layout->size, json_t *),
					.threshold_percent = (double)threshold / PERCENT };
	for (uint32_t host = 0; host < layout->size; host++)
		out->names[host] = layout->hosts[host].name;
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

void cluster_result_close(struct cluster_result *out)
{
	for (uint32_t host = 0; host < out->layout->size; host++)
		json_decref(out->failures[host]);
	free(out->failures);
	free(out->names);
	json_decref(out->retests);
	json_decref(out->row);
}

static int end_index(const struct cluster_result *out, uint32_t host)
{
	return (int)(out->rail * out->layout->size + host);
}

static json_t *end_of(const struct cluster_result *out, uint32_t host)
{
	return json_array_get(json_object_get(out->result, "ends"), end_index(out, host));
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

bool cluster_result_has_room(const struct cluster_result *out)
{
	return json_array_size(out->retests) < MOST_RETEST_ROWS;
}

static void keep_row(struct cluster_result *out, const struct turn_link *link, json_t *row)
{
	json_t *params = json_copy(json_object_get(out->row, "params")), *earlier;
	json_int_t repeat = 0;
	size_t i;

	json_object_del(params, "pattern");
	json_object_del(params, "fan");
	object_add(params, "{ss ss}", "from", out->names[link->hop.from], "to", out->names[link->hop.to]);
	if (link->flow_label)
		object_add(params, "{si}", "flow_label", link->flow_label);
	if (link->heavy)
		object_add(params, "{sb}", "heavy", true);
	json_array_foreach(out->retests, i, earlier)
		repeat += json_equal(params, json_object_get(earlier, "params"));
	object_add(row, "{so sI}", "params", params, "repeat", repeat);
	json_array_append(out->retests, row);
}

static void keep_failure(struct cluster_result *out, struct hop dialled, json_t *error)
{
	struct error failure = problem_of(out, dialled, error);
	uint32_t hosts[] = { dialled.from, dialled.to };

	error_adopt(&out->first_failure, &failure);
	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
		json_decref(out->failures[hosts[i]]);
		out->failures[hosts[i]] = json_incref(error);
	}
}

void cluster_result_add_reading(struct cluster_result *out, const struct turn_link *link,
				const struct link_reading *reading)
{
	struct hop dialled = hop_as_dialled(out->flow, link->hop);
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
		keep_failure(out, dialled, json_object_get(details, "error"));
	} else if (!json_object_get(out->row, "settings") && !link->heavy) {
		json_object_update(out->row, json_object_get(details, "common"));
	}
	if (json_object_get(details, "row"))
		keep_row(out, link, json_object_get(details, "row"));
}

static double median_line_gbps(const struct cluster_result *out)
{
	float *rates = new_array(out->layout->size, float);

	for (uint32_t i = 0; i < out->layout->size; i++)
		rates[i] = (float)number_at(end_of(out, i), "line_gbps");
	double median = median_of(rates, out->layout->size, false);

	free(rates);
	return median;
}

/* The first end of the rail of which something was learnt. */
static const json_t *known_end(const struct cluster_result *out)
{
	for (uint32_t host = 0; host < out->layout->size; host++)
		if (json_object_get(end_of(out, host), "transport"))
			return end_of(out, host);
	return NULL;
}

/* Soft-RoCE and Soft-iWARP give their interface's speed as a line rate, and have no firmware. */
double cluster_result_hardware_gbps(const struct cluster_result *out)
{
	const json_t *end = known_end(out);
	bool software = adapter_is_software(text_at(end, "firmware"), text_at(end, "pci"));

	return flag_at(end, "rdma") && !software ? median_line_gbps(out) : 0;
}

bool cluster_result_rails_are_alike(const struct cluster_result *one, const struct cluster_result *other)
{
	const json_t *a = known_end(one), *b = known_end(other);

	return strcmp(text_at(a, "link"), text_at(b, "link")) == 0 &&
	       strcmp(text_at(a, "provider"), text_at(b, "provider")) == 0 &&
	       cluster_result_hardware_gbps(one) == cluster_result_hardware_gbps(other);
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
		object_add(row, "{so so so s[ii]}", "standard", cell_figure(s->standard), "best",
			   cell_figure(s->best), "worst", cell_figure(s->worst), "worst_link",
			   s->worst_hop.from, s->worst_hop.to);
	}
	if (s->measured && !latency && line_gbps)
		json_object_set_new(row, "line_share", figure(s->median / line_gbps));
	const char *name = latency ? "p50_ns" : "gbps";
	json_t *matrix = out->packed ? matrix_to_packed_json(s->matrix, name, end_index(out, 0))
				     : matrix_to_json(s->matrix, name, end_index(out, 0));

	if (out->layout->rails[out->rail].has_flow_labels)
		object_add(matrix, "{s{si si}}", "flow_labels", "per_sender", FLOW_LABEL_PER_SENDER, "count",
			   FLOW_LABELS);
	json_object_set_new(row, "matrix", matrix);
}

/* In a large result, only the slow ones: a healthy figure is true however starved. */
void cluster_result_list_starved(const struct cluster_result *out, json_t *row, const bool *starved,
				 const struct link_stats *s)
{
	uint32_t size = out->layout->size;
	size_t most = out->packed ? (size_t)size * MOST_STARVED_PACKED_PER_HOST : SIZE_MAX;
	json_t *links = json_array();

	for (size_t i = 0; i < (size_t)size * size && json_array_size(links) < most; i++)
		if (starved[i] && (!out->packed || link_stats_is_slow(s, s->matrix->cells[i])))
			json_array_append_new(links, json_pack("[ii]", (int)(i / size), (int)(i % size)));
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

void cluster_result_add_retested(struct cluster_result *out, struct hop hop, float cell)
{
	matrix_add_retested(json_object_get(out->row, "matrix"), hop, cell);
}

void cluster_result_add_rows(struct cluster_result *out, json_t *row, const struct error *why)
{
	json_t *rows = json_object_get(out->result, "results");

	if (error_held(why)) {
		row_set_error(row, why);
		json_object_set_new(row, "cut_short", json_true());
	}
	json_array_append_new(rows, row);
	json_array_extend(rows, out->retests);
}

static json_t *finding_of(struct cluster_result *out, const struct link_fault *fault)
{
	const char *interface = out->layout->rails[out->rail].interface;
	bool has_sample = fault->kind != FAULT_HOST;
	struct error failure;
	struct matrix_labels labels = { out->names,
					(size_t)end_index(out, 0),
					out->rail,
					.latency = out->flow->test == TEST_LAT,
					.workload = FORMAT("%s of %s", op_names[out->flow->op],
							   show_bytes(out->flow->size_bytes).text),
					.failure = &failure };

	error_from_json(&failure, out->failures[has_sample ? fault->sample.from : fault->hosts[0]]);
	if (out->layout->rail_count > 1)
		labels.rail_name = *interface ? interface : text_at(end_of(out, fault->hosts[0]), "device");
	json_t *finding = link_fault_to_json(fault, &labels);

	if (fault->kind != FAULT_HOST && fault->kind != FAULT_PAIR)
		return finding;
	for (uint32_t i = 0; i < fault->host_count && out->compared++ < MOST_COMPARED; i++)
		host_diff_list(json_object_get(finding, "differences"), json_object_get(out->result, "ends"),
			       end_index(out, 0), out->layout->size, fault->hosts[i]);
	return finding;
}

void cluster_result_add_fault(struct cluster_result *out, const struct link_fault *fault)
{
	json_array_append_new(json_object_get(out->result, "findings"), finding_of(out, fault));
}

void cluster_result_add_corrupt(struct cluster_result *out, struct hop hop)
{
	uint32_t hosts[] = { MIN(hop.from, hop.to), MAX(hop.from, hop.to) };
	json_t *finding = finding_of(out, &(struct link_fault){ FAULT_PAIR, true, hosts, 2, .sample = hop });
	const char *message =
		FORMAT("Data from %s to %s on rail %u arrived wrong: %.600s", out->names[hop.from],
		       out->names[hop.to], out->rail, text_at(out->failures[hop.from], "message"));

	object_add(finding, "{ss so}", "kind", "corrupt", "message", text_to_json(message));
	json_array_append_new(json_object_get(out->result, "findings"), finding);
}

static json_t *group_to_json(const struct cluster_result *out, const struct judgement *j, uint32_t group)
{
	const char **names = new_array(j->groups[group].size, const char *);
	float ratio = judge_oversubscription(j, group);
	size_t count = 0;

	for (uint32_t host = 0; host < out->layout->size; host++)
		if (j->hosts[host].group == group)
			names[count++] = out->names[host];
	char *hosts = hostlist_compress(names, count);
	json_t *json = json_pack("{so so*}", "hosts", text_to_json(hosts), "ratio",
				 ratio ? cell_figure(ratio) : NULL);

	free(hosts);
	free(names);
	return json;
}

void cluster_result_add_oversubscription(struct cluster_result *out, const struct judgement *j, size_t links,
					 double ratio)
{
	json_t *groups = json_array();
	float *ratios = new_array(j->group_count, float);
	size_t count = 0;

	for (uint32_t group = 1; group < j->group_count; group++) {
		if (!judge_oversubscription(j, group))
			continue;
		if (!count)
			json_array_append_new(groups, group_to_json(out, j, 0));
		json_array_append_new(groups, group_to_json(out, j, group));
		ratios[count++] = judge_oversubscription(j, group);
	}
	object_add(out->row, "{s{sI so so}}", "oversubscription", "links", (json_int_t)links, "ratio",
		   cell_figure(count ? median_of(ratios, count, true) : (float)ratio), "groups", groups);
	free(ratios);
}

void cluster_result_add_unexplained(struct cluster_result *out, const struct unexplained_links *left)
{
	object_add(out->row, "{sI sI sI}", "starved_suspects", (json_int_t)left->starved, "cleared",
		   (json_int_t)left->cleared + (json_int_t)left->cleared_starved +
			   (json_int_t)left->recovered,
		   "untested", (json_int_t)left->untested);
	if (left->recovered)
		result_warn_of(out->result, "intermittent", "look for a flapping link, or raise --timeout",
			       "links that failed once, and worked when tried again: %zu, such as %s to %s",
			       left->recovered, out->names[left->first_recovered.from],
			       out->names[left->first_recovered.to]);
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
