/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace as text: a table for each kind of row. */
#include "report/trace.h"

#include "report/rows.h"
#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <string.h>

static void print_times(FILE *out, const char *name, double count, double failed, const json_t *part)
{
	static const char *const keys[] = { "p50", "p99", "max" };
	const json_t *latency = json_object_get(part, "latency_ns");

	fprintf(out, "%-32s %11.0f ", name, count);
	if (failed)
		fprintf(out, "%7.0f", failed);
	else
		fprintf(out, "%7s", "");
	fprintf(out, " %9s", latency ? show_ns(number_at(part, "total_ns")).text : "-");
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		fprintf(out, " %9s", latency ? show_ns(number_at(latency, keys[i])).text : "-");
	fputc('\n', out);
}

static void print_timed(FILE *out, const json_t *row)
{
	const json_t *empty = json_object_get(row, "empty");
	struct label name = label_at(row, *text_at(row, "op") ? "op" : "step");
	double empties = number_at(empty, "operations"), others = number_at(row, "operations") - empties;

	if (others)
		print_times(out, name.text, others, number_at(row, "failed"), row);
	text_append(name.text, sizeof name.text, " (empty)");
	if (empties)
		print_times(out, name.text, empties, 0, empty);
}

struct label trace_size_name(const json_t *row, const json_t *class, int op_columns)
{
	uint64_t below = (uint64_t)number_at(class, "below_bytes");
	struct label name = { "" };

	text_append(name.text, sizeof name.text, "%-*.20s %s to <%s", op_columns, label_at(row, "op").text,
		    show_bytes(below > 2 ? below / 2 : 0).text, show_bytes(below).text);
	return name;
}

static void print_sizes(FILE *out, const json_t *row)
{
	json_t *class;
	size_t i;

	json_array_foreach(json_object_get(row, "sizes"), i, class) {
		double count = number_at(class, "count");

		fprintf(out, "%-32s %11.0f %17s%s\n", trace_size_name(row, class, 9).text, count,
			show_bytes((uint64_t)(number_at(class, "bytes") / MAX(count, 1) + 0.5)).text,
			json_is_true(json_object_get(row, "sampled")) ? "  in the timed posts" : "");
	}
}

static void print_statuses(FILE *out, const json_t *row)
{
	const char *status;
	json_t *counts = sorted_copy(json_object_get(row, "statuses")), *count;
	char name[64];

	json_object_foreach(counts, status, count)
		fprintf(out, "%-32s %11.0f\n", TEXT_COPY(name, status), json_number_value(count));
	json_decref(counts);
}

#define TIME_COLUMNS "  failed     total    median       p99       max"

static const struct table {
	const char *kind, *title, *columns;
	void (*print)(FILE *out, const json_t *row);
} tables[] = {
	{ "call", "call", TIME_COLUMNS, print_timed },
	{ "cm_step", "rdma_cm, from call to event", TIME_COLUMNS, print_timed },
	{ "completion", "from post to completion", TIME_COLUMNS, print_timed },
	{ "site", "timed site", TIME_COLUMNS, print_timed },
	{ "message", "message size", "              mean", print_sizes },
	{ "completion_error", "failed completion", "", print_statuses },
};

static void print_table(FILE *out, const json_t *result, const struct table *table)
{
	bool headed = false;
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		if (strcmp(text_at(row, "kind"), table->kind) != 0)
			continue;
		if (!headed)
			fprintf(out, "\n%-32s %11s%s\n", table->title, "count", table->columns);
		headed = true;
		table->print(out, row);
	}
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
	const json_t *end = json_array_get(json_object_get(result, "ends"), END_NEAR);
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
