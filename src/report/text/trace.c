/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace as text: a table for each kind of row. */
#include "report/rows.h"
#include "report/table.h"
#include "report/text.h"

/* clang-format off */
#define TIME_COLUMNS \
	{ "failed", 6 }, \
	{ "total", 8, "total_ns", show_ns }, \
	{ "median", 8, "latency_ns.p50", show_ns }, \
	{ "p99", 8, "latency_ns.p99", show_ns }, \
	{ "max", 8, "latency_ns.max", show_ns }
#define COLUMNS(title, ...) (const struct column[]){ { title, -32 }, { "count", 10 }, __VA_ARGS__, { 0 } }
/* clang-format on */

static void add_times(struct table *table, const json_t *row)
{
	const json_t *empty = json_object_get(row, "empty");
	const char *name = text_at(row, *text_at(row, "op") ? "op" : "step");
	double empties = number_at(empty, "operations"), others = number_at(row, "operations") - empties;
	double failed = number_at(row, "failed");

	if (others)
		table_add(table, row,
			  CELLS(name, show_whole(others).text, failed ? show_whole(failed).text : ""));
	if (empties)
		table_add(table, empty,
			  CELLS(label_of("%s (empty)", name).text, show_whole(empties).text, ""));
}

static void add_sizes(struct table *table, const json_t *row)
{
	for_each_at(class, row, "sizes") {
		double count = number_at(class, "count");

		table_add(table, NULL,
			  CELLS(row_size_name(row, class, 9).text, show_whole(count).text,
				show_size(number_at(class, "bytes") / MAX(count, 1) + 0.5).text,
				flag_at(row, "sampled") ? "in the timed posts" : ""));
	}
}

static void add_statuses(struct table *table, const json_t *row)
{
	json_auto_t *counts = sorted_copy(json_object_get(row, "statuses"));

	for_each_member(status, count, counts)
		table_add(table, NULL, CELLS(status, show_whole(json_number_value(count)).text));
}

static const struct trace_table {
	const char *kind;
	void (*add)(struct table *table, const json_t *row);
	const struct column *columns;
} tables[] = {
	{ "call", add_times, COLUMNS("call", TIME_COLUMNS) },
	{ "cm_step", add_times, COLUMNS("rdma_cm, from call to event", TIME_COLUMNS) },
	{ "completion", add_times, COLUMNS("from post to completion", TIME_COLUMNS) },
	{ "site", add_times, COLUMNS("timed site", TIME_COLUMNS) },
	{ "message", add_sizes, COLUMNS("message size", { "mean", 16 }, { "", LEFT }) },
	{ "completion_error", add_statuses, COLUMNS("failed completion", { 0 }) },
};

static void print_table(FILE *out, const json_t *result, const struct trace_table *kind)
{
	struct table table = { NULL, kind->columns };

	for_each_row(row, result)
		if (text_is(row, "kind", kind->kind))
			kind->add(&table, row);
	table_print(out, &table, &plain_markup);
}

static void print_method(FILE *out, const json_t *end, const json_t *run)
{
	const json_t *timeline = json_object_get(run, "timeline");

	fprintf(out, "\nEach time includes about one reading of the clock, %s.\n",
		show_ns(number_at(json_object_get(end, "clock"), "cost_ns")).text);
	if (number_at(run, "stamp_every") > 1)
		fprintf(out,
			"One data-path call in %.0f was timed: their counts are exact and their totals "
			"estimated.\n",
			number_at(run, "stamp_every"));
	if (timeline)
		fprintf(out, "The timeline has the latest %.0f events; %.0f were dropped.\n",
			number_at(timeline, "events"), number_at(timeline, "dropped"));
}

static void trace_closing(FILE *out, const json_t *result)
{
	const json_t *end = item_at(result, "ends", END_NEAR);
	const json_t *run = json_object_get(result, "trace");
	bool killed = number_at(run, "signal");

	fprintf(out, "\nrdmameter trace on %s: the command %s %.0f after %s\n", label_at(end, "host").text,
		killed ? "was killed by signal" : "exited with status",
		number_at(run, killed ? "signal" : "exit_status"),
		show_ns(number_at(run, "seconds") * 1e9).text);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		print_table(out, result, &tables[i]);
	print_method(out, end, run);
}

const struct view trace_view = { .closing = trace_closing };
