/* SPDX-License-Identifier: BSD-2-Clause */
/* Rows as CSV. */
#include "report/csv.h"

#include "report/links.h"
#include "report/rows.h"
#include "util/error.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

enum source { ROW, LATENCY, NEAR, FAR };

/* Scripts may count columns, so new ones go at the end. */
static const struct column {
	const char *title;
	enum source source;
	const char *key; /* the title, if NULL */
} columns[] = {
	{ "test", ROW, NULL },
	{ "op", ROW, NULL },
	{ "step", ROW, NULL },
	{ "size_bytes", ROW, NULL },
	{ "params", ROW, NULL },
	{ "repeat", ROW, NULL },
	{ "status", ROW, NULL },
	{ "operations", ROW, NULL },
	{ "seconds", ROW, NULL },
	{ "gbps", ROW, NULL },
	{ "peak_gbps", ROW, NULL },
	{ "mpps", ROW, NULL },
	{ "counted_at", ROW, NULL },
	{ "lost", ROW, NULL },
	{ "basis", ROW, NULL },
	{ "min_ns", LATENCY, "min" },
	{ "p50_ns", LATENCY, "p50" },
	{ "p90_ns", LATENCY, "p90" },
	{ "p99_ns", LATENCY, "p99" },
	{ "p99_9_ns", LATENCY, "p99_9" },
	{ "p99_99_ns", LATENCY, "p99_99" },
	{ "max_ns", LATENCY, "max" },
	{ "mean_ns", LATENCY, "mean" },
	{ "stdev_ns", LATENCY, "stdev" },
	{ "host", NEAR, NULL },
	{ "device", NEAR, NULL },
	{ "peer_host", FAR, "host" },
	{ "peer_device", FAR, "device" },
	{ "rdma", NEAR, NULL },
	{ "reason", ROW, NULL },
	{ "failed", ROW, NULL },
	{ "connections_per_second", ROW, NULL },
	{ "interval", ROW, NULL },
	{ "start_seconds", ROW, NULL },
	{ "offered_per_second", ROW, NULL },
	{ "achieved_per_second", ROW, NULL },
	{ "load_gbps", ROW, NULL },
	{ "line_share", ROW, NULL },
	{ "fairness", ROW, NULL },
	{ "longest_stall_ns", ROW, NULL },
	{ "kind", ROW, NULL },
	{ "total_ns", ROW, NULL },
	{ "links", ROW, NULL },
	{ "slow", ROW, NULL },
	{ "best", ROW, NULL },
	{ "worst", ROW, NULL },
	{ "passed", ROW, NULL },
	{ "message", ROW, NULL },
	{ "remedy", ROW, NULL },
	{ "resolution_ns", ROW, NULL },
	{ "cost_ns", ROW, NULL },
	{ "backward_steps", ROW, NULL },
	{ "starved", ROW, NULL },
	{ "cut_short", ROW, NULL },
};

/* A spreadsheet runs a cell that starts like a formula, quoted or not; an apostrophe keeps it text. */
static void print_text(FILE *out, const char *text)
{
	char cell[1024];
	bool quoted = strpbrk(TEXT_COPY(cell, text), ",;\"");
	const char *first = cell + strspn(cell, " ");

	fputs(quoted ? "\"" : "", out);
	fputs(*first && strchr("=+-@", *first) ? "'" : "", out);
	for (const char *at = cell; *at; at++)
		fprintf(out, *at == '"' ? "\"%c" : "%c", *at);
	fputs(quoted ? "\"" : "", out);
}

static void print_cell(FILE *out, const json_t *value)
{
	if (json_is_number(value))
		fputs(value_label(value).text, out);
	else if (value)
		print_text(out, value_label(value).text);
}

void csv_heading(FILE *out, bool with_file)
{
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		fprintf(out, "%s%s", i ? "," : "", columns[i].title);
	fputs(with_file ? ",file\n" : "\n", out);
}

static void print_line(FILE *out, const json_t *row, const json_t *near, const json_t *far, const char *file)
{
	const json_t *sources[] = { row, json_object_get(row, "latency_ns"), near, far };

	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		print_cell(out,
			   json_object_get(sources[columns[i].source], columns[i].key ?: columns[i].title));
		if (file || i + 1 < ARRAY_SIZE(columns))
			fputc(',', out);
	}
	print_text(out, file ?: "");
	fputc('\n', out);
}

static void print_links(FILE *out, const json_t *result, const json_t *row, const char *file)
{
	const struct figure *figure = links_figure(row);
	json_t *line = row_identity(row), *holder = line;

	json_object_set_new(line, "kind", json_string("link"));
	if (figure->in_latency)
		json_object_set_new(line, "latency_ns", holder = json_object());
	for_each_link(each, row) {
		bool failed = isnan(each.link.value);

		json_object_set_new(line, "status", json_string(failed ? "failed" : "ok"));
		json_object_set_new(holder, figure->key, failed ? json_null() : json_real(each.link.value));
		print_line(out, line, links_end(result, row, each.link.from),
			   links_end(result, row, each.link.to), file);
	}
	json_decref(line);
}

void csv_row(FILE *out, const json_t *result, const json_t *row, const char *file)
{
	const json_t *ends = json_object_get(result, "ends"), *end = json_object_get(row, "end");

	/* A cluster has no near end and no far one, and one of the doctor's checks may be of a single end. */
	if (json_object_get(json_array_get(ends, END_NEAR), "rail"))
		print_line(out, row, NULL, NULL, file);
	else if (json_is_integer(end))
		print_line(out, row, json_array_get(ends, json_integer_value(end)), NULL, file);
	else
		print_line(out, row, json_array_get(ends, END_NEAR), json_array_get(ends, END_FAR), file);
	if (links_figure(row))
		print_links(out, result, row, file);
}
