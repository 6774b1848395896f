/* SPDX-License-Identifier: BSD-2-Clause */
/* The figures that a row may have. */
#include "report/figures.h"

#include "report/label.h"
#include "report/show.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define TIMED " lat connect register trace "
#define HIGHER .higher_is_better = true
#define MAIN .is_main = true
#define TAIL .is_tail = true
#define LATENCY MEASURE_NS, .in_latency = true, .metric = "latency_seconds"

/* clang-format off */
const struct figure figures[] = {
	{ "gbps", "gbps", "bandwidth", MEASURE_GBPS, HIGHER, MAIN, .tests = " bw cluster ",
	  .metric = "bandwidth_bytes_per_second" },
	{ "peak_gbps", "peak_gbps", "peak", MEASURE_GBPS, HIGHER, .tests = " bw ",
	  .metric = "peak_bandwidth_bytes_per_second" },
	{ "mpps", "mpps", "messages", MEASURE_MPPS, HIGHER, .tests = " bw ",
	  .metric = "messages_per_second" },
	{ "min", "min", "min", LATENCY, .tests = TIMED },
	{ "p50", "p50", "median", LATENCY, MAIN, .tests = TIMED "cluster " },
	{ "p90", "p90", "p90", LATENCY, .tests = TIMED },
	{ "p99", "p99", "p99", LATENCY, TAIL, .tests = TIMED },
	{ "p99.9", "p99_9", "p99.9", LATENCY, TAIL, .tests = TIMED },
	{ "p99.99", "p99_99", "p99.99", LATENCY, TAIL, .tests = TIMED },
	{ "max", "max", "max", LATENCY, TAIL, .tests = TIMED },
	{ "mean", "mean", "mean", LATENCY, .tests = TIMED },
	{ "stdev", "stdev", "stdev", LATENCY, TAIL, .tests = TIMED },
	{ "total", "total_ns", "total", MEASURE_NS, .tests = " trace ", .metric = "total_time_seconds" },
	{ "longest_stall", "longest_stall_ns", "longest stall", MEASURE_NS, TAIL, .tests = " lat bw ",
	  .metric = "longest_stall_seconds" },
	{ "achieved_per_second", "achieved_per_second", "achieved", MEASURE_RATE, HIGHER, .tests = " lat bw ",
	  .metric = "achieved_per_second" },
	{ "connections_per_second", "connections_per_second", "connections", MEASURE_RATE, HIGHER, MAIN,
	  .tests = " connect ", .metric = "connections_per_second" },
	{ "load_gbps", "load_gbps", "load", MEASURE_GBPS, HIGHER, .tests = " lat ",
	  .metric = "load_bytes_per_second" },
	{ "fairness", "fairness", "fairness", MEASURE_RATIO, HIGHER, .tests = " lat bw ",
	  .metric = "fairness_ratio" },
	{ "cost", "cost_ns", "cost", MEASURE_NS, MAIN, .tests = " clock ", .metric = "clock_cost_seconds" },
	{ "resolution", "resolution_ns", "resolution", MEASURE_NS, .tests = " clock ",
	  .metric = "clock_resolution_seconds" },
	{ "backward_steps", "backward_steps", "backward steps", MEASURE_COUNT, .tests = " clock ",
	  .metric = "clock_backward_steps" },
	{ "operations", "operations", "count", MEASURE_COUNT, HIGHER, .tests = TIMED "bw ",
	  .metric = "operations" },
	{ "lost", "lost", "lost", MEASURE_COUNT, .tests = " lat bw ", .metric = "lost" },
	{ "failed", "failed", "failed", MEASURE_COUNT, .metric = "failed" },
	{ 0 },
};
/* clang-format on */

static struct shown show_ratio(double ratio)
{
	return shown_of("%.3f", ratio);
}

const struct unit_facts figure_units[] = {
	[MEASURE_GBPS] = { show_bit_rate, 1e9 / 8, UNIT_RATE, "a bandwidth such as 380, 500Mbps or 90%" },
	[MEASURE_MPPS] = { show_message_rate, 1e6, UNIT_RATE, "a rate such as 12.5 or 800k/s" },
	[MEASURE_NS] = { show_ns, 1e-9, UNIT_NS, "a time with its unit, such as 5us" },
	[MEASURE_RATE] = { show_per_second, 1, UNIT_RATE, "a rate such as 5000 or 50k" },
	[MEASURE_COUNT] = { show_count, 1, UNIT_COUNT, "a number such as 0 or 50k" },
	[MEASURE_RATIO] = { show_ratio, 1, UNIT_COUNT, "a number such as 0.95" },
};

const struct figure *figure_named(const char *word)
{
	for_each_figure(each)
		if (strcmp(each->name, word) == 0)
			return each;
	for_each_figure(each) {
		struct label column = label_of(each->in_latency ? "%s_ns" : "%s", each->key);

		if (text_find((const char *const[]){ each->name, each->key, each->title, column.text, NULL },
			      word) >= 0)
			return each;
	}
	return NULL;
}

const struct figure *figure_asked(const char *option, const char *word, struct error *err)
{
	const struct figure *found = figure_named(word);
	char remedy[sizeof err->remedy] = "the figures are";

	if (found)
		return found;
	for_each_figure(each)
		text_append(remedy, sizeof remedy, "%s %s", each == figures ? "" : ",", each->name);
	error_set(err, "usage", remedy, "%s: there is no figure '%.80s'", option, word);
	return NULL;
}

bool figure_is_of(const struct figure *figure, const char *test)
{
	return !figure->tests || strstr(figure->tests, label_of(" %s ", test).text);
}

bool figure_is_always_in(const struct figure *figure, const json_t *row)
{
	bool is_flow = text_is(row, "test", "lat") || text_is(row, "test", "bw");

	return is_flow && figure_is_of(figure, text_at(row, "test")) &&
	       (figure->is_main || figure->in_latency || figure_is(figure, "lost"));
}

const json_t *figure_json(const struct figure *figure, const json_t *row)
{
	return json_object_get(figure->in_latency ? json_object_get(row, "latency_ns") : row, figure->key);
}

double figure_in(const struct figure *figure, const json_t *row)
{
	const json_t *value = figure_json(figure, row);
	bool failed = row_has_status(row, "failed") || json_is_false(json_object_get(row, "passed"));

	if (figure_is(figure, "failed") && !row_has_status(row, "unsupported"))
		return json_number_value(value) ?: failed;
	return json_is_number(value) ? json_number_value(value) : NAN;
}

struct shown figure_show(const struct figure *figure, double value)
{
	return isnan(value) ? (struct shown){ "-" } : figure_units[figure->measure].show(value);
}
