/* SPDX-License-Identifier: BSD-2-Clause */
/* The tables of lat, bw and clock. */
#include "report/text.h"
#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

static const struct {
	const char *key, *title;
} latency_columns[] = {
	{ "min", "min" }, { "p50", "median" }, { "p99", "p99" },     { "p99_9", "p99.9" },
	{ "max", "max" }, { "mean", "mean" },  { "stdev", "stdev" },
};

/* Whether the text at @key is @value in some row. */
static bool some_row_has(const json_t *result, const char *key, const char *value)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row)
		if (strcmp(text_at(row, key), value) == 0)
			return true;
	return false;
}

static bool is_interval(const json_t *row)
{
	return json_object_get(row, "interval");
}

/* What sets a row apart from its neighbours, after its figures. */
static void print_remarks(FILE *out, const json_t *row)
{
	if (is_interval(row))
		fprintf(out, "  from %.3f s", number_at(row, "start_seconds"));
	if (number_at(row, "offered_per_second"))
		fprintf(out, "  offered %s, achieved %s",
			show_message_rate(number_at(row, "offered_per_second") / 1e6).text,
			show_message_rate(number_at(row, "achieved_per_second") / 1e6).text);
	if (*text_at(row, "load"))
		fprintf(out, "  %s", label_at(row, "load").text);
	if (number_at(row, "load_gbps"))
		fprintf(out, " with %s", show_bit_rate(number_at(row, "load_gbps")).text);
	if (number_at(row, "mean_size_bytes"))
		fprintf(out, "  a mix of mean %.0f B", number_at(row, "mean_size_bytes"));
	if (json_is_true(json_object_get(row, "verified")))
		fputs("  verified", out);
	if (number_at(row, "interval_count"))
		fputs("  in all", out);
	text_row_end(out, row);
}

static void print_soak(FILE *out, const json_t *row)
{
	const json_t *worst = json_object_get(row, "worst_interval"),
		     *latency = json_object_get(worst, "latency_ns");

	if (!worst)
		return;
	fprintf(out, "  worst of %.0f intervals: from %.3f s, %s%s", number_at(row, "interval_count"),
		number_at(worst, "start_seconds"), latency ? "max " : "",
		latency				 ? show_ns(number_at(latency, "max")).text
		: json_object_get(worst, "gbps") ? show_bit_rate(number_at(worst, "gbps")).text
						 : "no answer");
	fprintf(out, number_at(row, "longest_stall_ns") ? "; longest stall %s\n" : "\n",
		show_ns(number_at(row, "longest_stall_ns")).text);
}

static void print_shares(FILE *out, const json_t *row)
{
	enum { MOST_LISTED = 8 };
	json_t *shares = json_object_get(row, "queue_operations"), *share;
	double sum = 0, least = INFINITY, most = 0;
	size_t i;

	json_array_foreach(shares, i, share) {
		sum += json_number_value(share);
		least = fmin(least, json_number_value(share));
		most = fmax(most, json_number_value(share));
	}
	if (!sum)
		return;
	fputs("  queues' shares:", out);
	if (json_array_size(shares) > MOST_LISTED)
		fprintf(out, " %.3g%% to %.3g%%", 100 * least / sum, 100 * most / sum);
	else
		json_array_foreach(shares, i, share)
			fprintf(out, " %.1f%%", 100 * json_number_value(share) / sum);
	fprintf(out, "; fairness %.3f\n", number_at(row, "fairness"));
}

static void print_processor_use(FILE *out, const json_t *result)
{
	double user[2] = { 0 }, system[2] = { 0 };
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		for (int end = END_NEAR; end <= END_FAR; end++) {
			user[end] +=
				number_at(json_array_get(json_object_get(row, "ends"), end), "user_seconds");
			system[end] += number_at(json_array_get(json_object_get(row, "ends"), end),
						 "system_seconds");
		}
	}
	if (user[END_NEAR] + system[END_NEAR] > 0)
		fprintf(out,
			"Processor time: %.2f s user and %.2f s system here, %.2f s and %.2f s at the far "
			"end\n",
			user[END_NEAR], system[END_NEAR], user[END_FAR], system[END_FAR]);
}

static void latency_heading(FILE *out, const json_t *result)
{
	text_ends(out, result);
	fprintf(out, "%-9s %8s %8s", "op", "size", "count");
	for (size_t i = 0; i < ARRAY_SIZE(latency_columns); i++)
		fprintf(out, " %8s", latency_columns[i].title);
	fputc('\n', out);
}

static void latency_row(FILE *out, const json_t *result, const json_t *row)
{
	const json_t *latency = json_object_get(row, "latency_ns");
	double stamp_every = number_at(json_object_get(row, "settings"), "stamp_every");

	(void)result;
	text_row_name(out, row);
	if (latency) {
		fprintf(out, " %8s", show_at(row, "operations", show_count).text);
		for (size_t i = 0; i < ARRAY_SIZE(latency_columns); i++)
			fprintf(out, " %8s", show_at(latency, latency_columns[i].key, show_ns).text);
		if (stamp_every > 1)
			fprintf(out, "  means of %.0f", stamp_every);
	} else if (is_interval(row)) {
		fprintf(out, " %8d %62s", 0, "");
	}
	print_remarks(out, row);
	print_soak(out, row);
}

static void latency_closing(FILE *out, const json_t *result)
{
	bool half = some_row_has(result, "basis", "half_round_trip"),
	     whole = some_row_has(result, "basis", "round_trip");
	const json_t *first = json_array_get(json_object_get(result, "results"), 0);
	bool reverse = json_is_true(json_object_get(json_object_get(first, "params"), "reverse"));
	const json_t *clock =
		json_object_get(json_array_get(json_object_get(result, "ends"), reverse), "clock");

	if (!half && !whole)
		return;
	fprintf(out, "\nTimes are %s.\n",
		number_at(first, "offered_per_second") ? "a whole round trip, from when each message was due"
		: half && whole
			? "half a round trip for sends and writes, and a whole one for reads and atomics"
		: half ? "half a round trip"
		       : "a whole round trip");
	if (clock)
		fprintf(out, "Clock: %s, resolution %s, %s to read\n", label_at(clock, "source").text,
			show_ns(number_at(clock, "resolution_ns")).text,
			show_ns(number_at(clock, "cost_ns")).text);
	print_processor_use(out, result);
	text_common_settings(out, result);
}

const struct view latency_view = { latency_heading, latency_row, latency_closing };

static void bandwidth_heading(FILE *out, const json_t *result)
{
	text_ends(out, result);
	fprintf(out, "%-9s %8s %8s %9s %12s %12s %12s %8s\n", "op", "size", "count", "window", "bandwidth",
		"peak", "messages", "of line");
}

static void bandwidth_row(FILE *out, const json_t *result, const json_t *row)
{
	const json_t *directions = json_object_get(row, "directions");

	(void)result;
	text_row_name(out, row);
	if (json_is_number(json_object_get(row, "gbps")))
		fprintf(out, " %8s %9s %12s %12s %12s", show_at(row, "operations", show_count).text,
			number_at(row, "seconds") ? show_ns(number_at(row, "seconds") * SECOND).text : "-",
			show_bit_rate(number_at(row, "gbps")).text,
			number_at(row, "peak_gbps") ? show_bit_rate(number_at(row, "peak_gbps")).text : "-",
			show_at(row, "mpps", show_message_rate).text);
	if (number_at(row, "line_share"))
		fprintf(out, " %7.1f%%", 100 * number_at(row, "line_share"));
	else if (json_is_number(json_object_get(row, "gbps")))
		fprintf(out, " %8s", "-");
	if (json_array_size(directions) == 1)
		fprintf(out, "  %s one way",
			show_bit_rate(number_at(json_array_get(directions, 0), "gbps")).text);
	else if (directions)
		fprintf(out, "  %s out, %s back",
			show_bit_rate(number_at(json_array_get(directions, 0), "gbps")).text,
			show_bit_rate(number_at(json_array_get(directions, 1), "gbps")).text);
	print_remarks(out, row);
	print_soak(out, row);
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

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (some_row_has(result, "counted_at", places[i][0])) {
			fprintf(out, "%s%s", any ? ", or " : "\nPayload is counted ", places[i][1]);
			any = true;
		}
	}
	if (any)
		fputs(".\n", out);
	print_processor_use(out, result);
	text_common_settings(out, result);
}

const struct view bandwidth_view = { bandwidth_heading, bandwidth_row, bandwidth_closing };

static void clock_row(FILE *out, const json_t *result, const json_t *row)
{
	(void)result;
	fprintf(out, "source       %s\n", label_at(row, "source").text);
	fprintf(out, "rate         %.3f MHz\n", number_at(row, "rate_hz") / 1e6);
	fprintf(out, "resolution   %s\n", show_ns(number_at(row, "resolution_ns")).text);
	fprintf(out, "cost         %s a reading\n", show_ns(number_at(row, "cost_ns")).text);
	fprintf(out, "drift        %.2f ppm against the monotonic clock\n", number_at(row, "drift_ppm"));
	if (number_at(row, "processors") < 2)
		fputs("backwards    not tested: only one processor is allowed\n", out);
	else
		fprintf(out, "backwards    %.0f times in %.0f hand-overs between %.0f processors\n",
			number_at(row, "backward_steps"), number_at(row, "comparisons"),
			number_at(row, "processors"));
	fprintf(out, "verdict      %s\n",
		json_is_true(json_object_get(row, "trusted")) ? "good" : "cannot be trusted");
}

const struct view clock_view = { .row = clock_row };
