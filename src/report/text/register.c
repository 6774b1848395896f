/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of register: a line for each pair of rows. */
#include "report/table.h"
#include "report/text.h"

/* A line is read from the row of deregister. The cells of register come from the row before it. */
/* clang-format off */
static const struct column columns[] = {
	{ "memory", -6 },
	{ "pages", -9 },
	{ "paging", -9 },
	{ "size", 8, "size_bytes", show_size },
	{ "count", 6 },
	{ "median", 8 },
	{ "max", 8 },
	{ "per GiB", 8 },
	{ "median", 10, "latency_ns.p50", show_ns },
	{ "max", 8, "latency_ns.max", show_ns },
	{ 0 },
};
/* clang-format on */

static void register_heading(FILE *out, const json_t *result)
{
	const json_t *end = item_at(result, "ends", END_NEAR);

	fprintf(out, "%s%s %s\n\n", text_not_rdma(end), label_at(end, "host").text,
		label_at(end, "device").text);
	fprintf(out, "%42s %26s %19s\n", "", "register", "deregister");
	table_print_heading(out, columns);
}

/* The row that is @back before @row in the result, or NULL. */
static const json_t *row_before(const json_t *result, const json_t *row, size_t back)
{
	for (size_t i = count_at(result, "results"); i-- > back;)
		if (item_at(result, "results", i) == row)
			return item_at(result, "results", i - back);
	return NULL;
}

static const char *param_or(const json_t *row, const char *path, const char *otherwise)
{
	return json_string_value(value_at(row, path)) ?: otherwise;
}

static void register_row(FILE *out, const json_t *result, const json_t *row)
{
	const json_t *in = json_object_get(row_before(result, row, 1), "latency_ns");
	bool measured = in && json_object_get(row, "latency_ns");

	if (!text_is(row, "step", "deregister"))
		return;
	/* What a machine lacks is said once, not for every size. */
	if (row_has_status(row, "unsupported") &&
	    json_equal(json_object_get(row, "reason"), json_object_get(row_before(result, row, 2), "reason")))
		return;
	table_print_row(out, columns, row,
			CELLS(param_or(row, "params.memory", "host"),
			      param_or(row, "params.pages", "touched"),
			      param_or(row, "params.paging", "pinned"),
			      measured ? show_count(number_at(row, "operations")).text : NULL,
			      show_ns(number_at(in, "p50")).text, show_ns(number_at(in, "max")).text,
			      show_ns(number_at(in, "p50") * GIB / number_at(row, "size_bytes")).text));
	text_row_end(out, row);
}

const struct view register_view = { register_heading, register_row };
