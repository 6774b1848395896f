/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes a document of what --jsonl printed. */
#include "report/read/jsonl.h"

#include "report/outcome.h"
#include "report/read/check.h"
#include "report/rows.h"

#include <math.h>

#define BLANK " \t\r\n"
#define FLAGS (JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL)

bool jsonl_starts(const char *text)
{
	json_auto_t *first = json_loads(text, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, NULL);

	return *text_at(first, "test") && !json_object_get(first, "schema");
}

/* What the intervals add up to. Percentiles do not add up. */
static void sum_intervals(json_t *row, const json_t *intervals)
{
	double operations = 0, seconds = 0, gigabits = 0, min = NAN, max = NAN, total_ns = 0;

	for_each_json(interval, intervals) {
		operations += number_at(interval, "operations");
		seconds += number_at(interval, "seconds");
		gigabits += number_at(interval, "gbps") * number_at(interval, "seconds");
		min = fmin(min, figure_in(figure_named("min"), interval));
		max = fmax(max, figure_in(figure_named("max"), interval));
		total_ns += json_number_value(value_at(interval, "latency_ns.mean")) *
			    number_at(interval, "operations");
	}
	object_add(row, "{so so}", "operations", figure(operations), "seconds", figure(seconds));
	if (gigabits)
		object_add(row, "{so so}", "gbps", figure(gigabits / seconds), "mpps",
			   figure(operations / seconds / 1e6));
	if (!isnan(max))
		json_object_set_new(row, "latency_ns",
				    json_pack("{so so so}", "min", figure(min), "max", figure(max), "mean",
					      figure(total_ns / operations)));
}

/* Intervals with no row after them are what is left of a soak that was killed. Empties @intervals. */
static void keep_intervals(json_t *rows, json_t *intervals)
{
	const json_t *first = json_array_get(intervals, 0);

	if (!first)
		return;
	json_t *row = row_identity(first);

	json_object_del(row, "step");
	object_add(row, "{sO* ss ss sb sI so}", "repeat", json_object_get(first, "repeat"), "status",
		   "interrupted", "reason", "the file ends before this row does", "cut_short", true,
		   "interval_count", (json_int_t)json_array_size(intervals), "intervals",
		   json_copy(intervals));
	sum_intervals(row, intervals);
	json_array_append_new(rows, row);
	json_array_clear(intervals);
}

/* A row has its own intervals. Takes over @line. */
static void take_line(json_t *rows, json_t *intervals, json_t *line)
{
	if (!text_is(line, "step", "interval")) {
		json_array_clear(intervals);
		json_array_append_new(rows, line);
		return;
	}
	if (!number_at(line, "interval"))
		keep_intervals(rows, intervals);
	json_array_append_new(intervals, line);
}

/* Whether the last line, which is not valid, is the start of a row and no damaged whole one. */
static bool is_cut(const char *line, const json_error_t *fault)
{
	const char *brace = strrchr(line, '}');

	if (line[strspn(line, BLANK)] != '{')
		return false;
	return json_error_code(fault) == json_error_premature_end_of_input || !brace ||
	       brace[1 + strspn(brace + 1, BLANK)];
}

/* Returns whether the last line is cut. Any other that is not a row sets @err. */
static bool read_lines(const char *name, const char *text, json_t *rows, json_t *intervals, struct error *err)
{
	size_t number = 1;

	for (const char *at = text; *at; number += *at == '\n', at += *at == '\n') {
		size_t length = strcspn(at, "\n");
		const char *start = at;
		json_error_t fault;

		at += length;
		if (strspn(start, " \t\r") == length)
			continue;
		json_t *line = json_loadb(start, length, FLAGS, &fault);

		if (!line && !at[strspn(at, BLANK)] && is_cut(start, &fault))
			return true;
		if (!*text_at(line, "test")) {
			error_set(err, "usage", NULL, "%.300s: line %zu: this is not a row of --jsonl: %s",
				  name, number, line ? "it has no \"test\"" : fault.text);
			json_decref(line);
			return false;
		}
		take_line(rows, intervals, line);
	}
	return false;
}

static const char *command_of(const json_t *rows)
{
	const char *first = text_at(json_array_get(rows, 0), "test");

	for_each_json(row, rows)
		if (strcmp(first, "lat") == 0 && !text_is(row, "test", "lat"))
			return "survey";
	return first;
}

/* A matrix names its hosts by their place in the ends, which only a whole document has. */
static void drop_matrices(json_t *result)
{
	for_each_row(row, result)
		if (json_object_del(row, "matrix") == 0 && !json_object_get(result, "not_judged"))
			not_judged_add(result, "unmeasured", "save the result with --output FILE",
				       json_string("--jsonl has only the medians of a cluster, without its "
						   "hosts and findings"));
}

json_t *jsonl_read(const char *name, const char *text, struct error *err)
{
	json_t *rows = json_array();
	json_auto_t *intervals = json_array();
	bool cut = read_lines(name, text, rows, intervals, err) || json_array_size(intervals);

	keep_intervals(rows, intervals);
	json_t *result = result_of_rows(command_of(rows));
	const json_t *last = json_array_get(rows, json_array_size(rows) - 1);

	json_object_set_new(result, "results", rows);
	if (cut || row_is_cut_short(last))
		json_object_set_new(result, "partial", json_true());
	else if (!flag_at(last, "last"))
		json_object_set_new(result, "rows_only", json_true());
	drop_matrices(result);
	if (!error_held(err) && !result_check(name, result, err))
		return result;
	json_decref(result);
	return NULL;
}
