/* SPDX-License-Identifier: BSD-2-Clause */
/* The centre and the spread of a result's repeats, as text. */
#include "report/links.h"
#include "report/rows.h"
#include "report/table.h"
#include "result/result.h"
#include "util/text.h"

#include <string.h>

static void add_line(json_t *table, const json_t *rows, const struct figure *figure)
{
	struct estimate e = rows_estimate(rows, figure);

	if (e.count < 2)
		return;
	table_line(table);
	table_cell(table, "%s", row_name(json_array_get(rows, 0), NAME_WHOLE).text);
	table_cell(table, "%s", figure->title);
	table_cell(table, "%zu", e.count);
	table_cell(table, "%s", figure_show(figure, e.value).text);
	table_cell(table, "%s", figure_show(figure, e.least).text);
	table_cell(table, "%s", figure_show(figure, e.most).text);
	table_cell(table, e.value > 0 ? "%.1f%%" : "-", 100 * (e.most - e.least) / e.value);
}

void text_repeats(FILE *out, const json_t *result)
{
	json_t *groups = rows_group(result), *tables = json_array(), *table = table_add(tables, "Repeats"),
	       *rows;
	const char *key;

	table_heading(table, "row|figure|>repeats|>centre|>least|>most|>spread");
	json_object_foreach(groups, key, rows) {
		const json_t *last = json_array_get(rows, json_array_size(rows) - 1);

		if (!number_at(last, "repeat") || row_is_retest(last))
			continue;
		for_each_figure(each)
			if (each->is_main || strcmp(each->name, "p99") == 0)
				add_line(table, rows, each);
	}
	if (table_lines(table) > 1) {
		fputc('\n', out);
		table_print(out, table);
	}
	json_decref(tables);
	json_decref(groups);
}
