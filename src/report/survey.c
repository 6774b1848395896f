/* SPDX-License-Identifier: BSD-2-Clause */
/* A survey on one screen: a line for each operation, and one for connecting. */
#include "config/settings.h"
#include "report/connect.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <string.h>

/* An operation's three rows: latency, and streams of small and of large messages. */
struct line {
	const json_t *latency, *small, *large, *spoilt;
};

static struct line find_line(const json_t *result, const char *op)
{
	struct line line = { 0 };
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		if (strcmp(text_at(row, "op"), op) != 0)
			continue;
		if (strcmp(text_at(row, "test"), "lat") == 0)
			line.latency = row;
		else if (strcmp(text_at(row, "test"), "bw") == 0)
			*(line.small ? &line.large : &line.small) = row;
		if (!line.spoilt &&
		    (!row_has_status(row, "ok") || number_at(row, "lost") || flag_at(row, "starved")))
			line.spoilt = row;
	}
	return line;
}

static void print_line(FILE *out, const char *op, struct line line)
{
	const json_t *latency = json_object_get(line.latency, "latency_ns"), *bulk = line.large ?: line.small;

	fprintf(out, "%-10s", op);
	if (latency || number_at(line.small, "mpps")) {
		static const char *const keys[] = { "p50", "p99", "max" };

		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			fprintf(out, " %9s", latency ? show_ns(number_at(latency, keys[i])).text : "-");
		fprintf(out, " %13s",
			number_at(line.small, "mpps") ? show_message_rate(number_at(line.small, "mpps")).text
						      : "-");
		if (number_at(bulk, "gbps"))
			fprintf(out, " %13s at %s", show_bit_rate(number_at(bulk, "gbps")).text,
				show_bytes((uint64_t)number_at(bulk, "size_bytes")).text);
	}
	text_row_end(out, line.spoilt ?: line.latency);
}

static void survey_closing(FILE *out, const json_t *result)
{
	text_ends(out, result);
	fprintf(out, "%-10s %29s %13s\n", "", "latency of 8 bytes", "rate of");
	fprintf(out, "%-10s %9s %9s %9s %13s %13s\n", "op", "median", "p99", "max", "8 bytes", "bandwidth");
	for (const char *const *op = op_names; *op; op++) {
		struct line line = find_line(result, *op);

		if (line.latency)
			print_line(out, *op, line);
	}
	connect_survey_line(out, result);
	fputs("\nLatency is half a round trip for sends and writes, and a whole one for reads and atomics.\n",
	      out);
}

const struct view survey_view = { .closing = survey_closing };
