/* SPDX-License-Identifier: BSD-2-Clause */
/* Rows as CSV. */
#include "report/csv.h"

#include "model/error.h"
#include "model/text.h"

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

static void append_scalar(char *text, size_t room, const json_t *value)
{
	if (json_is_string(value))
		text_append(text, room, "%s", json_string_value(value));
	else if (json_is_integer(value))
		text_append(text, room, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_real(value))
		text_append(text, room, "%.9g", json_real_value(value));
	else if (json_is_boolean(value))
		text_append(text, room, json_is_true(value) ? "true" : "false");
}

/* An object, such as params, is one cell of key=value words. */
static void print_cell(FILE *out, json_t *value)
{
	char text[1024] = "";
	const char *key;
	json_t *member;

	append_scalar(text, sizeof text, value);
	json_object_foreach(value, key, member) {
		text_append(text, sizeof text, "%s%s=", *text ? " " : "", key);
		append_scalar(text, sizeof text, member);
	}
	if (json_is_number(value))
		fputs(text, out);
	else
		print_text(out, text);
}

void csv_heading(FILE *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		fprintf(out, "%s%c", columns[i].title, i + 1 < ARRAY_SIZE(columns) ? ',' : '\n');
}

void csv_row(FILE *out, const json_t *result, const json_t *row)
{
	const json_t *ends = json_object_get(result, "ends");
	const json_t *sources[] = { row, json_object_get(row, "latency_ns"), json_array_get(ends, END_NEAR),
				    json_array_get(ends, END_FAR) };

	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		print_cell(out,
			   json_object_get(sources[columns[i].source], columns[i].key ?: columns[i].title));
		fputc(i + 1 < ARRAY_SIZE(columns) ? ',' : '\n', out);
	}
}
