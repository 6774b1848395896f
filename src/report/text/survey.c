/* SPDX-License-Identifier: BSD-2-Clause */
/* A survey on one screen: a line for each operation, and one for connecting. */
#include "config/settings.h"
#include "report/adapters.h"
#include "report/text.h"
#include "report/text/connect.h"

/* clang-format off */
static const struct column columns[] = {
	{ "op", -10 },
	{ "median", 9, "latency_ns.p50", show_ns },
	{ "p99", 9, "latency_ns.p99", show_ns },
	{ "max", 9, "latency_ns.max", show_ns },
	{ "8 bytes", 13 },
	{ "bandwidth", 13 },
	{ 0 },
};
/* clang-format on */

static void print_adapters(FILE *out, const json_t *latency, const json_t *small, const json_t *large)
{
	if (count_at(latency, "adapters") < 2 ||
	    (!number_at(latency, "operations") && !number_at(small, "mpps")))
		return;
	for_each_at(entry, latency, "adapters") {
		const json_t *stream = item_at(large, "adapters", index_of(entry));

		table_print_row(
			out, columns, entry,
			CELLS("",
			      show_at(item_at(small, "adapters", index_of(entry)), "mpps", show_message_rate)
				      .text,
			      show_at(stream, "gbps", show_bit_rate).text));
		fprintf(out, " on %s%s\n", label_at(entry, "device").text,
			flag_at(entry, "starved") || flag_at(stream, "starved") ? "  starved" : "");
	}
}

/* An operation has three rows: latency, and streams of small and of large messages. */
static void print_op(FILE *out, const json_t *result, const char *op)
{
	const json_t *latency = NULL, *small = NULL, *large = NULL, *flawed = NULL;

	for_each_row(row, result) {
		if (!text_is(row, "op", op))
			continue;
		if (text_is(row, "test", "lat"))
			latency = row;
		if (text_is(row, "test", "bw")) {
			small = small ?: row;
			large = row;
		}
		if (!flawed &&
		    (!row_has_status(row, "ok") || number_at(row, "lost") || flag_at(row, "starved")))
			flawed = row;
	}
	if (!latency)
		return;
	if (json_object_get(latency, "latency_ns") || number_at(small, "mpps"))
		table_print_row(out, columns, latency,
				CELLS(op, show_at(small, "mpps", show_message_rate).text,
				      show_at(large, "gbps", show_bit_rate).text));
	else
		table_print_row(out, columns, NULL, CELLS(op));
	if (number_at(large, "gbps"))
		fprintf(out, " at %s", show_at(large, "size_bytes", show_size).text);
	text_row_end(out, flawed ?: latency);
	print_adapters(out, latency, small, large);
}

static void survey_closing(FILE *out, const json_t *result)
{
	text_ends(out, result);
	fprintf(out, "%-10s %29s %13s\n", "", "latency of 8 bytes", "rate of");
	table_print_heading(out, columns);
	for (const char *const *op = op_names; *op; op++)
		print_op(out, result, *op);
	connect_survey_line(out, result, columns);
	fputs("\nLatency is half a round trip for sends and writes, and a whole one for reads and atomics.\n",
	      out);
}

const struct view survey_view = { .closing = survey_closing };
