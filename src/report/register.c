/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of register: a line for each pair of rows. */
#include "report/connect.h"
#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <string.h>

static void register_heading(FILE *out, const json_t *result)
{
	const json_t *end = json_array_get(json_object_get(result, "ends"), END_NEAR);

	fprintf(out, "%s%s %s\n\n",
		json_is_false(json_object_get(end, "rdma")) ? "This is not RDMA hardware: " : "",
		label_at(end, "host").text, label_at(end, "device").text);
	fprintf(out, "%42s %26s %19s\n", "", "register", "deregister");
	fprintf(out, "%-6s %-9s %-9s %8s %6s %8s %8s %8s %10s %8s\n", "memory", "pages", "paging", "size",
		"count", "median", "max", "per GiB", "median", "max");
}

/* The row that is @back before @row in the result, or NULL. */
static const json_t *row_before(const json_t *result, const json_t *row, size_t back)
{
	const json_t *rows = json_object_get(result, "results");

	for (size_t i = json_array_size(rows); i-- > back;)
		if (json_array_get(rows, i) == row)
			return json_array_get(rows, i - back);
	return NULL;
}

static void print_word(FILE *out, int width, const json_t *row, const char *key, const char *otherwise)
{
	struct label label = label_at(json_object_get(row, "params"), key);

	fprintf(out, "%-*s ", width, *label.text ? label.text : otherwise);
}

static void register_row(FILE *out, const json_t *result, const json_t *row)
{
	const json_t *in = json_object_get(row_before(result, row, 1), "latency_ns");
	const json_t *back = json_object_get(row, "latency_ns");
	double bytes = number_at(row, "size_bytes");

	if (strcmp(text_at(row, "step"), "deregister") != 0)
		return;
	/* What a machine lacks is said once, not for every size. */
	if (row_has_status(row, "unsupported") &&
	    json_equal(json_object_get(row, "reason"), json_object_get(row_before(result, row, 2), "reason")))
		return;
	print_word(out, 6, row, "memory", "host");
	print_word(out, 9, row, "pages", "touched");
	print_word(out, 9, row, "paging", "pinned");
	fprintf(out, "%8s", show_bytes((uint64_t)bytes).text);
	if (in && back)
		fprintf(out, " %6s %8s %8s %8s %10s %8s", show_count(number_at(row, "operations")).text,
			show_ns(number_at(in, "p50")).text, show_ns(number_at(in, "max")).text,
			show_ns(number_at(in, "p50") * GIB / bytes).text,
			show_ns(number_at(back, "p50")).text, show_ns(number_at(back, "max")).text);
	text_row_end(out, row);
}

const struct view register_view = { register_heading, register_row };
