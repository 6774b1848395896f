/* SPDX-License-Identifier: BSD-2-Clause */
/* The tables of lat and bw. */
#include "report/adapters.h"
#include "report/rows.h"
#include "report/sweep.h"
#include "report/table.h"
#include "report/text.h"
#include "report/text/extras.h"

#include <math.h>

enum { LINE_COLUMNS = 100 };

static struct shown show_peak(double gbps)
{
	return gbps ? show_bit_rate(gbps) : (struct shown){ "-" };
}

static struct shown show_share(double share)
{
	return shown_of(share ? "%.1f%%" : "-", 100 * share);
}

/* clang-format off */
static const struct column latency_columns[] = {
	{ "op", -9 },
	{ "size", 8 },
	{ "count", 8, "operations", show_count },
	{ "min", 8, "latency_ns.min", show_ns },
	{ "median", 8, "latency_ns.p50", show_ns },
	{ "p99", 8, "latency_ns.p99", show_ns },
	{ "p99.9", 8, "latency_ns.p99_9", show_ns },
	{ "max", 8, "latency_ns.max", show_ns },
	{ "mean", 8, "latency_ns.mean", show_ns },
	{ "stdev", 8, "latency_ns.stdev", show_ns },
	{ 0 },
};

static const struct column bandwidth_columns[] = {
	{ "op", -9 },
	{ "size", 8 },
	{ "count", 8, "operations", show_count },
	{ "window", 9, "seconds", show_seconds },
	{ "bandwidth", 12, "gbps", show_bit_rate },
	{ "peak", 12, "peak_gbps", show_peak },
	{ "messages", 12, "mpps", show_message_rate },
	{ "of line", 8, "line_share", show_share },
	{ 0 },
};
/* clang-format on */

/* The options that were swept are columns in front of the rest. */
static void print_swept(FILE *out, const json_t *row, bool heading)
{
	json_auto_t *swept = sweep_in_order(json_object_get(row, "sweep"));

	for_each_member(key, value, swept)
		fprintf(out, "%-8.20s ", heading ? label_from(key).text : value_label(value).text);
}

static void print_heading(FILE *out, const json_t *result, const struct column *columns)
{
	text_ends(out, result);
	print_swept(out, item_at(result, "results", 0), true);
	table_print_heading(out, columns);
}

static void print_sweeps(FILE *out, const json_t *result)
{
	json_auto_t *sweeps = sweeps_summarise(result);

	for_each_json(entry, sweeps)
		fprintf(out, "%s%s\n", index_of(entry) ? "" : "\n", sweep_verdict(entry).text);
}

static void print_figures(FILE *out, const struct column *columns, const json_t *row, bool measured)
{
	print_swept(out, row, false);
	table_print_row(out, columns, measured ? row : NULL,
			CELLS(text_at(row, "op"), show_size(number_at(row, "size_bytes")).text));
}

/* What sets a row apart from its neighbours, after its figures. */
static void print_remarks(FILE *out, const json_t *row)
{
	static const struct remark remarks[] = {
		{ "load", "  %s" },
		{ "load_gbps", " with %s", show_bit_rate },
		{ "mean_size_bytes", "  a mix of mean %s B", show_whole },
		{ "verified", "  verified" },
		{ "interval_count", "  in all", show_whole },
		{ 0 },
	};

	if (json_object_get(row, "interval"))
		fprintf(out, "  from %.3f s", number_at(row, "start_seconds"));
	if (number_at(row, "offered_per_second"))
		fprintf(out, "  offered %s, achieved %s",
			show_per_second(number_at(row, "offered_per_second")).text,
			show_per_second(number_at(row, "achieved_per_second")).text);
	text_remarks(out, row, remarks);
	text_row_end(out, row);
}

static void print_soak(FILE *out, const json_t *row)
{
	const json_t *worst = json_object_get(row, "worst_interval");

	if (!worst)
		return;
	fprintf(out, "  worst of %.0f intervals: from %.3f s, ", number_at(row, "interval_count"),
		number_at(worst, "start_seconds"));
	if (json_object_get(worst, "latency_ns"))
		fprintf(out, "max %s", show_at(worst, "latency_ns.max", show_ns).text);
	else if (json_object_get(worst, "gbps"))
		fputs(show_bit_rate(number_at(worst, "gbps")).text, out);
	else
		fputs("no answer", out);
	fprintf(out, number_at(row, "longest_stall_ns") ? "; longest stall %s\n" : "\n",
		show_ns(number_at(row, "longest_stall_ns")).text);
}

static void print_shares(FILE *out, const json_t *row)
{
	enum { MOST_LISTED = 8 };
	json_t *shares = json_object_get(row, "queue_operations");
	double sum = 0, least = INFINITY, most = 0;

	for_each_json(share, shares) {
		sum += json_number_value(share);
		least = fmin(least, json_number_value(share));
		most = fmax(most, json_number_value(share));
	}
	if (!sum)
		return;
	fputs("  QPs' shares:", out);
	if (json_array_size(shares) > MOST_LISTED)
		fprintf(out, " %.3g%% to %.3g%%", 100 * least / sum, 100 * most / sum);
	else
		for_each_json(share, shares)
			fprintf(out, " %.1f%%", 100 * json_number_value(share) / sum);
	fprintf(out, "; fairness %.3f\n", number_at(row, "fairness"));
}

static double total_seconds(const json_t *result, int end, const char *key)
{
	double sum = 0;

	for_each_row(row, result)
		sum += number_at(item_at(row, "ends", end), key);
	return sum;
}

static void print_cpu_time(FILE *out, const json_t *result)
{
	double user = total_seconds(result, END_NEAR, "user_seconds");
	double system = total_seconds(result, END_NEAR, "system_seconds");

	if (user + system > 0)
		fprintf(out,
			"CPU time: %.2f s user and %.2f s system here, %.2f s and %.2f s at the far end\n",
			user, system, total_seconds(result, END_FAR, "user_seconds"),
			total_seconds(result, END_FAR, "system_seconds"));
}

static void print_settings(FILE *out, const json_t *result)
{
	json_auto_t *common = rows_common_settings(result);
	int column = 0;

	for_each_member(key, value, common) {
		struct label item = label_from(key);

		if (json_is_false(value) || json_is_null(value))
			continue;
		if (json_is_number(value) || json_is_string(value))
			label_add(&item, " %.150s", value_label(value).text);
		if (column + strlen(item.text) > LINE_COLUMNS - 4)
			column = fprintf(out, ",\n         ") - 2;
		else
			column += fprintf(out, column ? "," : "Settings:");
		column += fprintf(out, " %s", item.text);
	}
	if (column)
		fputc('\n', out);
}

static void latency_heading(FILE *out, const json_t *result)
{
	print_heading(out, result, latency_columns);
}

static void latency_row(FILE *out, const json_t *result, const json_t *row)
{
	bool measured = json_object_get(row, "latency_ns");
	double stamp_every = json_number_value(value_at(row, "settings.stamp_every"));

	(void)result;
	print_figures(out, latency_columns, row, measured || json_object_get(row, "interval"));
	if (measured && stamp_every > 1)
		fprintf(out, "  means of %.0f", stamp_every);
	print_remarks(out, row);
	adapters_print_lines(out, row);
	print_soak(out, row);
}

/* NULL if no row says. */
static const char *basis_of(const json_t *rows)
{
	bool half = find_text(rows, "basis", "half_round_trip"),
	     whole = find_text(rows, "basis", "round_trip");

	if (!half && !whole)
		return NULL;
	if (number_at(json_array_get(rows, 0), "offered_per_second"))
		return "a whole round trip, from when each message was due";
	if (half && whole)
		return "half a round trip for sends and writes, and a whole one for reads and atomics";
	return half ? "half a round trip" : "a whole round trip";
}

static void latency_closing(FILE *out, const json_t *result)
{
	const char *basis = basis_of(json_object_get(result, "results"));
	bool reverse = json_is_true(value_at(item_at(result, "results", 0), "params.reverse"));
	const json_t *clock = json_object_get(item_at(result, "ends", reverse), "clock");

	print_sweeps(out, result);
	if (!basis)
		return;
	fputc('\n', out);
	text_tails(out, result);
	fprintf(out, "Times are %s.\n", basis);
	if (clock)
		fprintf(out, "Clock: %s, resolution %s, %s to read\n", label_at(clock, "source").text,
			show_ns(number_at(clock, "resolution_ns")).text,
			show_ns(number_at(clock, "cost_ns")).text);
	print_cpu_time(out, result);
	print_settings(out, result);
}

const struct view latency_view = { latency_heading, latency_row, latency_closing };

static void bandwidth_heading(FILE *out, const json_t *result)
{
	print_heading(out, result, bandwidth_columns);
}

static void bandwidth_row(FILE *out, const json_t *result, const json_t *row)
{
	const json_t *directions = json_object_get(row, "directions");

	(void)result;
	print_figures(out, bandwidth_columns, row, json_is_number(json_object_get(row, "gbps")));
	if (json_array_size(directions) == 1)
		fprintf(out, "  %s one way",
			show_bit_rate(number_at(json_array_get(directions, 0), "gbps")).text);
	else if (directions)
		fprintf(out, "  %s out, %s back",
			show_bit_rate(number_at(json_array_get(directions, 0), "gbps")).text,
			show_bit_rate(number_at(json_array_get(directions, 1), "gbps")).text);
	print_remarks(out, row);
	adapters_print_lines(out, row);
	print_soak(out, row);
	if (!json_object_get(row, "sweep"))
		print_shares(out, row);
}

static void bandwidth_closing(FILE *out, const json_t *result)
{
	static const char *const places[][2] = {
		{ "ack", "when it was acknowledged" },
		{ "receiver", "at the receiver" },
		{ "sender", "at the sender, since a plain write on UC can be lost unseen" },
	};
	bool any = false;

	print_sweeps(out, result);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (find_text(json_object_get(result, "results"), "counted_at", places[i][0])) {
			fprintf(out, "%s%s", any ? ", or " : "\nPayload is counted ", places[i][1]);
			any = true;
		}
	}
	if (any)
		fputs(".\n", out);
	print_cpu_time(out, result);
	print_settings(out, result);
}

const struct view bandwidth_view = { bandwidth_heading, bandwidth_row, bandwidth_closing };
