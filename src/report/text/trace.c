/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace as text: a table for each kind of row. */
#include "report/job/sums.h"
#include "report/rows.h"
#include "report/table.h"
#include "report/text.h"
#include "report/text/job.h"

enum { TOP_ROWS = 10, TOP_ADAPTERS = 40 };

static struct shown show_share(double share)
{
	return shown_of("%.1f%%", 100 * share);
}

/* clang-format off */
#define TIME_COLUMNS \
	{ "failed", 6 }, \
	{ "total", 8, "total_ns", show_ns }, \
	{ "median", 8, "latency_ns.p50", show_ns }, \
	{ "p99", 8, "latency_ns.p99", show_ns }, \
	{ "max", 8, "latency_ns.max", show_ns }
#define SHARE_COLUMN { "of run", 6, "share", show_share }
#define TRAFFIC_COLUMNS(title, ...) (const struct column[]){ \
	{ title, -32 }, \
	{ "posted", 10, "operations", show_whole }, \
	{ "bytes", 9, "bytes", show_amount }, \
	{ "received", 8, "received", show_whole }, \
	{ "mean", 8, "completion_ns.mean", show_ns }, \
	{ "max", 8, "completion_ns.max", show_ns }, \
	{ "failed", 6, "failed", show_whole }, \
	{ "outstanding", 4, "outstanding", show_whole }, __VA_ARGS__, { 0 } }
#define COLUMNS(title, ...) (const struct column[]){ { title, -32 }, { "count", 10 }, __VA_ARGS__, { 0 } }
/* clang-format on */

static void add_times(struct table *table, const json_t *row)
{
	const json_t *empty = json_object_get(row, "empty");
	const char *name = text_at(row, *text_at(row, "op") ? "op" : "step");
	double empties = number_at(empty, "operations"), others = number_at(row, "operations") - empties;
	struct label failed =
		label_from(number_at(row, "failed") ? show_whole(number_at(row, "failed")).text : "");
	json_auto_t *causes = sorted_copy(json_object_get(row, "failures"));

	for_each_member(cause, count, causes)
		label_join(&failed, " ", cause);
	if (others)
		table_add(table, row, CELLS(name, show_whole(others).text, failed.text));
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

static struct label port_of(const json_t *row)
{
	struct label name = { "" };

	if (json_object_get(row, "end"))
		label_add(&name, "rank %.0f", number_at(row, "rank"));
	else
		label_join(&name, "", text_at(row, "host"));
	label_join(&name, " ", text_at(row, "device"));
	if (number_at(row, "port"))
		label_add(&name, ":%.0f", number_at(row, "port"));
	return name;
}

static void add_adapter(struct table *table, const json_t *row)
{
	const json_t *counters = json_object_get(row, "counters");
	double sent = MAX(4 * number_at(counters, "port_xmit_data"), number_at(counters, "tx_bytes"));

	table_add(table, row, CELLS(port_of(row).text, sent ? show_amount(sent).text : "-"));
}

static void add_peer(struct table *table, const json_t *row)
{
	table_add(table, row, CELLS(text_at(row, "peer")));
}

static void add_qp(struct table *table, const json_t *row)
{
	struct label name = port_of(row);

	if (json_is_number(json_object_get(row, "qp_num")))
		label_add(&name, " QP %.0f", number_at(row, "qp_num"));
	if (json_object_get(row, "peer_rank"))
		label_add(&name, " to rank %.0f", number_at(row, "peer_rank"));
	else if (*text_at(row, "peer"))
		label_add(&name, " to %s", text_at(row, "peer"));
	if (*text_at(row, "peer") && number_at(row, "peer_qp_num"))
		label_add(&name, " QP %.0f", number_at(row, "peer_qp_num"));
	table_add(table, row, CELLS(name.text, flag_at(row, "under_libfabric") ? "under libfabric" : ""));
}

static const struct trace_table {
	const char *kind;
	void (*add)(struct table *table, const json_t *row);
	const struct column *columns;
	size_t most;	     /* 0 for all */
	const char *counted; /* the key in "trace" that says how many there were */
} tables[] = {
	{ "call", add_times, COLUMNS("call", TIME_COLUMNS, SHARE_COLUMN) },
	{ "cm_step", add_times, COLUMNS("rdma_cm, from call to event", TIME_COLUMNS) },
	{ "completion", add_times, COLUMNS("from post to completion", TIME_COLUMNS) },
	{ "site", add_times, COLUMNS("timed site", TIME_COLUMNS, SHARE_COLUMN) },
	{ "message", add_sizes, COLUMNS("message size", { "mean", 16 }, { "", LEFT }) },
	{ "adapter", add_adapter,
	  TRAFFIC_COLUMNS("adapter", { "QPs", 4, "queue_pairs", show_whole }, { "port sent", RIGHT }),
	  TOP_ADAPTERS },
	{ "peer", add_peer, TRAFFIC_COLUMNS("peer", { "QPs", 4, "queue_pairs", show_whole }), TOP_ROWS,
	  "peers" },
	{ "queue_pair", add_qp, TRAFFIC_COLUMNS("QP or endpoint", { "", LEFT }), TOP_ROWS, "queue_pairs" },
	{ "completion_error", add_statuses, COLUMNS("failed completion", { 0 }) },
};

/* Libraries make many only to see what a device can do. */
static bool is_unused_qp(const json_t *row)
{
	return text_is(row, "kind", "queue_pair") && !number_at(row, "operations") &&
	       !number_at(row, "received") && !number_at(row, "failed");
}

static void print_table(FILE *out, const json_t *result, const struct trace_table *kind)
{
	struct table table = { NULL, kind->columns };
	size_t count = 0;

	for_each_row(row, result)
		if (text_is(row, "kind", kind->kind) && !is_unused_qp(row) &&
		    (count++ < kind->most || !kind->most))
			kind->add(&table, row);
	table_print(out, &table, &plain_markup);
	double all = MAX((double)count,
			 kind->counted ? number_at(json_object_get(result, "trace"), kind->counted) : 0);

	if (kind->most && count > kind->most)
		fprintf(out, "and %.0f more\n", all - (double)kind->most);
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

static void print_ending(FILE *out, const json_t *end, const json_t *run)
{
	fputs("\nrdmameter trace ", out);
	if (json_is_number(json_object_get(run, "rank")))
		fprintf(out, "of rank %.0f ", number_at(run, "rank"));
	fprintf(out, "on %s: the command ", label_at(end, "host").text);
	if (flag_at(run, "running"))
		fputs("is still running", out);
	else if (number_at(run, "signal"))
		fprintf(out, "was killed by signal %.0f", number_at(run, "signal"));
	else
		fprintf(out, "exited with status %.0f", number_at(run, "exit_status"));
	fprintf(out, " after %s\n", show_ns(number_at(run, "seconds") * 1e9).text);
}

static void trace_closing(FILE *out, const json_t *result)
{
	const json_t *end = item_at(result, "ends", END_NEAR);
	const json_t *run = json_object_get(result, "trace");

	if (json_object_get(run, "traffic")) {
		text_job(out, result);
		text_job_traffic(out, result);
	} else {
		print_ending(out, end, run);
	}
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		print_table(out, result, &tables[i]);
	print_method(out, end, run);
}

const struct view trace_view = { .closing = trace_closing };
