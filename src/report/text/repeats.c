/* SPDX-License-Identifier: BSD-2-Clause */
/* The centre and the range of a result's repeats, as text. */
#include "report/rows.h"
#include "report/table.h"
#include "report/text/extras.h"

static const struct column columns[] = {
	{ "row", LEFT },    { "figure", LEFT }, { "repeats", RIGHT }, { "centre", RIGHT },
	{ "least", RIGHT }, { "most", RIGHT },	{ "spread", RIGHT },  { 0 },
};

static void add_line(struct table *table, const json_t *rows, const struct figure *figure)
{
	struct estimate e = rows_estimate(rows, figure);

	if (e.count > 1)
		table_add(table, NULL,
			  CELLS(row_name(json_array_get(rows, 0), NAME_WHOLE).text, figure->title,
				show_whole((double)e.count).text, figure_show(figure, e.value).text,
				figure_show(figure, e.least).text, figure_show(figure, e.most).text,
				label_of(e.value > 0 ? "%.1f%%" : "-", 100 * (e.most - e.least) / e.value)
					.text));
}

void text_repeats(FILE *out, const json_t *result)
{
	struct table table = { NULL, columns };
	json_auto_t *groups = rows_group(result);

	for_each_member(key, rows, groups) {
		const json_t *last = json_array_get(rows, json_array_size(rows) - 1);

		if (!number_at(last, "repeat") || row_is_retest(last))
			continue;
		for_each_figure(each)
			if (each->is_main || figure_is(each, "p99"))
				add_line(&table, rows, each);
	}
	table_print(out, &table, &plain_markup);
}
