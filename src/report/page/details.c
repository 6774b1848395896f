/* SPDX-License-Identifier: BSD-2-Clause */
/* The foot of the page: each file's rows and ends, as tables. */
#include "report/adapters.h"
#include "report/hardware.h"
#include "report/outcome.h"
#include "report/page/html.h"
#include "report/page/parts.h"
#include "report/rows.h"

static const char *const figure_names[] = { "operations",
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

static bool is_not_ok(const json_t *row)
{
	return !row_has_status(row, "ok");
}

static struct label status_of(const json_t *rows)
{
	const json_t *bad = rows_find(rows, is_not_ok);
	struct label said = { "" };

	if (json_array_size(rows) > 1)
		said = label_of("%zu runs", json_array_size(rows));
	label_join(&said, "; ", rows_marks(rows));
	if (bad)
		label_join(&said, "; ",
			   label_of("%s: %s", text_at(bad, "status"), text_at(bad, "reason")).text);
	return said;
}

static struct label name_of(const struct page_item *item)
{
	bool says_more = *text_at(item->row, "op") || *text_at(item->row, "step");

	return row_name(item->row, says_more && text_is(item->row, "test", text_at(item->result, "command"))
					   ? WITHOUT_TEST
					   : NAME_WHOLE);
}

/* A column is there if some row has more than zero in it. */
static void write_rows(FILE *out, const struct page_item *first, const struct page_item *end)
{
	struct column columns[ARRAY_SIZE(figure_names) + 3] = { { "row", LEFT } };
	const struct figure *shown[ARRAY_SIZE(figure_names)];
	struct table table = { "Figures", columns };
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(figure_names); i++) {
		const struct figure *figure = figure_named(figure_names[i]);
		const struct page_item *item = first;

		while (item < end && !(rows_figure(item->rows, figure) > 0))
			item++;
		if (item < end) {
			shown[count++] = figure;
			columns[count] = (struct column){ figure->title, RIGHT };
		}
	}
	columns[count + 1] = (struct column){ "", LEFT };
	for (const struct page_item *item = first; item < end; item++) {
		table_add(&table, NULL, CELLS(name_of(item).text));
		for (size_t i = 0; i < count; i++)
			table_add_cell(&table, figure_show(shown[i], rows_figure(item->rows, shown[i])).text);
		table_add_cell(&table, status_of(item->rows).text);
	}
	table_print(out, &table, &html_markup);
}

static void write_checks(FILE *out, const json_t *result)
{
	static const struct column columns[] = { { "host", LEFT },
						 { "check", LEFT, "step" },
						 { "adapter", LEFT, "device" },
						 { "verdict", LEFT },
						 { "what was seen", LEFT, "message" },
						 { 0 } };
	struct table table = { "Checks", columns };

	for_each_row(row, result)
		table_add(&table, row,
			  CELLS(list_label(json_object_get(row, "hosts"), " and ").text,
				row_check_verdict(row)));
	table_print(out, &table, &html_markup);
}

/* Of a cluster, only the first end: a finding says how its host differs from the others. */
static void write_ends(FILE *out, const json_t *result)
{
	static const char *const keys[] = { "host",	 "device",    "port",	 "link",      "line_gbps",
					    "mtu",	 "firmware",  "library", "interface", "address",
					    "numa_node", "processor", "kernel",	 "version" };
	static const struct column both[] = {
		{ "", LEFT }, { "near end", LEFT }, { "far end", LEFT }, { 0 }
	};
	const struct column one[] = { { "", LEFT },
				      { count_at(result, "ends") > 1 ? "first host" : "", LEFT },
				      { 0 } };
	const json_t *far_end = result_is_cluster(result) ? NULL : item_at(result, "ends", END_FAR);
	struct table table = { "Where it ran", far_end ? both : one };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		struct label near = value_label(json_object_get(item_at(result, "ends", END_NEAR), keys[i]));
		struct label far = value_label(json_object_get(far_end, keys[i]));

		if (*near.text || *far.text)
			table_add(&table, NULL, CELLS(keys[i], near.text, far.text));
	}
	table_print(out, &table, &html_markup);
}

static void write_file(const struct page *page, size_t file, const struct page_item *first,
		       const struct page_item *end)
{
	const json_t *result = json_array_get(page->results, file);
	json_auto_t *settings = rows_common_settings(result);

	fputs("<section>", page->out);
	html_element(page->out, "h2",
		     label_of(page->file_count > 1 && *text_at(result, "started") ? "%s \u00b7 %s" : "%s",
			      page->file_names[file], text_at(result, "started"))
			     .text);
	if (json_object_get(result, "command_line"))
		html_element(page->out, "code",
			     list_label(json_object_get(result, "command_line"), " ").text);
	if (text_is(result, "command", "doctor"))
		write_checks(page->out, result);
	else if (!text_is(result, "command", "adapters"))
		write_rows(page->out, first, end);
	adapters_print_tables(page->out, result, &html_markup);
	hardware_print_map(page->out, result, &html_markup);
	write_ends(page->out, result);
	hardware_print_adapters(page->out, result, true, &html_markup);
	if (json_object_size(settings))
		html_element(page->out, "p class=\"more\"",
			     label_of("Settings: %s", value_label(settings).text).text);
	fputs("</section>\n", page->out);
}

void page_details(const struct page *page)
{
	const struct page_item *first = page->items, *end = first;

	for (size_t file = 0; file < page->file_count; file++, first = end) {
		while (end < page->items + page->item_count && end->file == file)
			end++;
		write_file(page, file, first, end);
	}
}
