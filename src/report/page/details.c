/* SPDX-License-Identifier: BSD-2-Clause */
/* The foot of the page: each file's rows and ends, as tables. */
#include "report/page/html.h"
#include "report/page/page.h"
#include "report/rows.h"
#include "report/table.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

static const char *const columns[] = { "operations",
				       "gbps",
				       "mpps",
				       "total",
				       "min",
				       "p50",
				       "p99",
				       "p99.9",
				       "max",
				       "mean",
				       "connections_per_second",
				       "cost",
				       "resolution",
				       "lost",
				       "failed" };

static void add_status(json_t *table, const json_t *rows)
{
	struct label said = { "" };
	json_t *row;
	size_t i;

	if (json_array_size(rows) > 1)
		text_append(said.text, sizeof said.text, "%zu runs", json_array_size(rows));
	if (*rows_marks(rows))
		text_append(said.text, sizeof said.text, "%s%s", *said.text ? "; " : "", rows_marks(rows));
	json_array_foreach(rows, i, row) {
		if (!row_has_status(row, "ok")) {
			text_append(said.text, sizeof said.text, "%s%s: %s", *said.text ? "; " : "",
				    text_at(row, "status"), text_at(row, "reason"));
			break;
		}
	}
	table_cell(table, "%s", said.text);
}

/* A column is there if some row has more than zero in it. */
static void add_rows(json_t *tables, const struct item *first, const struct item *end)
{
	const struct figure *shown[ARRAY_SIZE(columns)];
	json_t *table = table_add(tables, "Figures");
	size_t count = 0;

	table_heading(table, "row");
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		const struct figure *figure = figure_named(columns[i]);
		const struct item *item = first;

		while (item < end && !(rows_figure(item->rows, figure) > 0))
			item++;
		if (item < end) {
			shown[count++] = figure;
			table_cell(table, ">%s", figure->title);
		}
	}
	table_cell(table, "%s", "");
	for (const struct item *item = first; item < end; item++) {
		table_line(table);
		table_cell(table, "%s",
			   row_name(item->row,
				    item_is(item, "test", text_at(item->result, "command")) &&
						    (*text_at(item->row, "op") || *text_at(item->row, "step"))
					    ? WITHOUT_TEST
					    : NAME_WHOLE)
				   .text);
		for (size_t i = 0; i < count; i++)
			table_cell(table, "%s",
				   figure_show(shown[i], rows_figure(item->rows, shown[i])).text);
		add_status(table, item->rows);
	}
}

static void add_checks(json_t *tables, const json_t *result)
{
	json_t *table = table_add(tables, "Checks"), *row;
	size_t i;

	table_heading(table, "host|check|verdict|what was seen");
	json_array_foreach(json_object_get(result, "results"), i, row) {
		const json_t *passed = json_object_get(row, "passed");

		table_line(table);
		table_cell(table, "%s", list_label(json_object_get(row, "hosts"), " and ").text);
		table_cell(table, "%s", text_at(row, "step"));
		table_cell(table, !passed ? "-" : json_is_true(passed) ? "ok" : "BAD");
		table_cell(table, "%s", text_at(row, "message"));
	}
}

/* Of a cluster, only the first end: a finding says how its host differs from the others. */
static void add_ends(json_t *tables, const json_t *result)
{
	static const char *const keys[] = { "host",	 "device",    "port",	 "link",      "line_gbps",
					    "mtu",	 "firmware",  "library", "interface", "address",
					    "numa_node", "processor", "kernel",	 "version" };
	const json_t *ends = json_object_get(result, "ends");
	size_t count =
		json_object_get(json_array_get(ends, END_NEAR), "rail") ? 1 : MIN(json_array_size(ends), 2);
	json_t *table = table_add(tables, "Where it ran");

	table_heading(table, count == 2			 ? "|near end|far end"
			     : json_array_size(ends) > 1 ? "|first host"
							 : "||");
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct label near = value_label(json_object_get(json_array_get(ends, END_NEAR), keys[i]));
		struct label far = value_label(json_object_get(json_array_get(ends, count - 1), keys[i]));

		if (!*near.text && !*far.text)
			continue;
		table_line(table);
		table_cell(table, "%s", keys[i]);
		table_cell(table, "%s", near.text);
		table_cell(table, "%s", far.text);
	}
}

static void write_file(const struct page *page, size_t file, const struct item *first, const struct item *end)
{
	const json_t *result = json_array_get(page->results, file);
	json_t *tables = json_array(), *settings = settings_in_common(result), *table;
	size_t i;

	fputs("<section>", page->out);
	html_element(page->out, "h2",
		     page->file_count > 1 && *text_at(result, "started") ? "%s \u00b7 %s" : "%s",
		     page->file_names[file], text_at(result, "started"));
	if (json_object_get(result, "command_line"))
		html_element(page->out, "code", "%s",
			     list_label(json_object_get(result, "command_line"), " ").text);
	if (strcmp(text_at(result, "command"), "doctor") == 0)
		add_checks(tables, result);
	else
		add_rows(tables, first, end);
	add_ends(tables, result);
	json_array_foreach(tables, i, table)
		if (table_lines(table) > 1)
			html_table(page->out, table);
	if (json_object_size(settings))
		html_element(page->out, "p class=\"more\"", "Settings: %s", value_label(settings).text);
	fputs("</section>\n", page->out);
	json_decref(settings);
	json_decref(tables);
}

void page_details(const struct page *page)
{
	const struct item *first = page->items, *end = first;

	for (size_t file = 0; file < page->file_count; file++, first = end) {
		while (end < page->items + page->item_count && end->file == file)
			end++;
		write_file(page, file, first, end);
	}
}
