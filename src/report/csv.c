/* SPDX-License-Identifier: BSD-2-Clause */
/* The format --csv. Every command has the same columns; a figure that a row lacks is an empty cell. */
#include "report/adapters.h"
#include "report/escape.h"
#include "report/format.h"
#include "report/links.h"
#include "report/outcome.h"
#include "report/rows.h"

#include <math.h>

enum csv_source { ROW, NEAR, FAR };

/* Scripts may count columns, so new ones go at the end. */
static const struct csv_column {
	const char *title;
	enum csv_source source;
	const char *path; /* the title, if NULL */
} columns[] = {
	{ "test" },
	{ "op" },
	{ "step" },
	{ "size_bytes" },
	{ "params" },
	{ "repeat" },
	{ "status" },
	{ "operations" },
	{ "seconds" },
	{ "gbps" },
	{ "peak_gbps" },
	{ "mpps" },
	{ "counted_at" },
	{ "lost" },
	{ "basis" },
	{ "min_ns", ROW, "latency_ns.min" },
	{ "p50_ns", ROW, "latency_ns.p50" },
	{ "p90_ns", ROW, "latency_ns.p90" },
	{ "p99_ns", ROW, "latency_ns.p99" },
	{ "p99_9_ns", ROW, "latency_ns.p99_9" },
	{ "p99_99_ns", ROW, "latency_ns.p99_99" },
	{ "max_ns", ROW, "latency_ns.max" },
	{ "mean_ns", ROW, "latency_ns.mean" },
	{ "stdev_ns", ROW, "latency_ns.stdev" },
	{ "host", NEAR },
	{ "device", NEAR },
	{ "peer_host", FAR, "host" },
	{ "peer_device", FAR, "device" },
	{ "rdma", NEAR },
	{ "reason" },
	{ "failed" },
	{ "connections_per_second" },
	{ "interval" },
	{ "start_seconds" },
	{ "offered_per_second" },
	{ "achieved_per_second" },
	{ "load_gbps" },
	{ "line_share" },
	{ "fairness" },
	{ "longest_stall_ns" },
	{ "kind" },
	{ "total_ns" },
	{ "links" },
	{ "slow" },
	{ "best" },
	{ "worst" },
	{ "passed" },
	{ "message" },
	{ "remedy" },
	{ "resolution_ns" },
	{ "cost_ns" },
	{ "backward_steps" },
	{ "starved" },
	{ "cut_short" },
};

/* A spreadsheet runs a cell that starts like a formula, quoted or not; an apostrophe keeps it text. */
static void print_text(FILE *out, const char *text)
{
	static const struct escapes escapes = { { ['"'] = "\"\"" } };
	const char *quote = strpbrk(text, ",;\"") ? "\"" : "", *first = text + strspn(text, " ");

	fputs(quote, out);
	fputs(*first && strchr("=+-@", *first) ? "'" : "", out);
	escape_print(out, text, &escapes);
	fputs(quote, out);
}

static void print_heading(FILE *out, bool with_file)
{
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		fprintf(out, "%s%s", i ? "," : "", columns[i].title);
	fputs(with_file ? ",file\n" : "\n", out);
}

static void print_cell(FILE *out, const json_t *value)
{
	if (json_is_number(value))
		fputs(value_label(value).text, out);
	else if (value)
		print_text(out, value_label(value).text);
}

static void print_line(const struct live_run *run, const json_t *row, const json_t *near, const json_t *far)
{
	const json_t *sources[] = { row, near, far };

	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		print_cell(run->out,
			   value_at(sources[columns[i].source], columns[i].path ?: columns[i].title));
		if (run->file || i + 1 < ARRAY_SIZE(columns))
			fputc(',', run->out);
	}
	print_text(run->out, run->file ?: "");
	fputc('\n', run->out);
}

static void print_links(const struct live_run *run, const json_t *row)
{
	const struct figure *figure = links_figure(row);
	json_auto_t *line = row_identity(row);
	json_t *holder = line;

	json_object_set_new(line, "kind", json_string("link"));
	if (figure->in_latency)
		json_object_set_new(line, "latency_ns", holder = json_object());
	for_each_link(each, row) {
		bool failed = isnan(each.link.value);

		json_object_set_new(line, "status", json_string(failed ? "failed" : "ok"));
		json_object_set_new(holder, figure->key, failed ? json_null() : json_real(each.link.value));
		print_line(run, line, links_end(run->result, row, each.link.from),
			   links_end(run->result, row, each.link.to));
	}
}

static void print_with_adapter(const struct live_run *run, const json_t *row, const json_t *entry)
{
	json_auto_t *near = sorted_copy(item_at(run->result, "ends", END_NEAR));
	json_auto_t *far = sorted_copy(item_at(run->result, "ends", END_FAR));

	json_object_set(near, "device", json_object_get(entry, "device"));
	json_object_set(far, "device", json_object_get(entry, "peer_device"));
	print_line(run, row, near, far);
}

static void print_adapters(const struct live_run *run, const json_t *row)
{
	json_auto_t *rows = adapter_rows(row);

	for_each_json(own, rows)
		print_with_adapter(run, own, own);
}

/* A cluster's row is followed by a line for each link, and a row of several adapters by one for each. */
static void print_row(const struct live_run *run, const json_t *row)
{
	const json_t *ends = json_object_get(run->result, "ends"), *end = json_object_get(row, "end");

	if (!run->started)
		print_heading(run->out, false);
	/* A cluster has no near end and no far one, and one of the doctor's checks may be of a single end. */
	if (result_is_cluster(run->result))
		print_line(run, row, NULL, NULL);
	else if (count_at(row, "adapters") == 1 && text_is(run->result, "command", "adapters"))
		print_with_adapter(run, row, item_at(row, "adapters", 0));
	else if (json_is_integer(end))
		print_line(run, row, json_array_get(ends, json_integer_value(end)), NULL);
	else
		print_line(run, row, json_array_get(ends, END_NEAR), json_array_get(ends, END_FAR));
	if (links_figure(row))
		print_links(run, row);
	if (count_at(row, "adapters") > 1)
		print_adapters(run, row);
}

static int print_report(FILE *out, const struct saved_runs *runs)
{
	bool several = json_array_size(runs->sources.results) > 1;

	print_heading(out, several);
	for_each_json(result, runs->sources.results) {
		struct live_run run = { out, result, .started = true,
					.file = several ? source_name(&runs->sources, index_of(result))
							: NULL };

		for_each_row(row, result)
			replay_row(&run, row, print_row);
	}
	return 0;
}

const struct format csv_format = { "csv", "Print each row as CSV", .row = print_row, .report = print_report };
