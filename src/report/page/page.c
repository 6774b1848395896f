/* SPDX-License-Identifier: BSD-2-Clause */
/* The frame of the page, and the order of its parts. */
#include "report/page/page.h"

#include "report/compare.h"
#include "report/links.h"
#include "report/page/html.h"
#include "report/rows.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

/* The browser itself then refuses to fetch anything. */
#define POLICY "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"

bool item_is(const struct item *item, const char *key, const char *value)
{
	return strcmp(text_at(item->row, key), value) == 0;
}

void page_file_legend(const struct page *page)
{
	if (page->file_count == 1)
		return;
	fputs("<ul class=\"legend\">", page->out);
	for (size_t i = 0; i < page->file_count; i++) {
		fprintf(page->out, "<li><i class=\"c%zu\"></i>", i % PAGE_COLOURS);
		html_text(page->out, "%s", page->file_names[i]);
		fputs("</li>", page->out);
	}
	fputs("</ul>\n", page->out);
}

/* Without their folders, unless two would then have the same name. */
static void name_files(struct page *page, const struct sources *sources)
{
	bool clash = false;

	for (size_t i = 0; i < page->file_count; i++) {
		clash |= !*basename(source_name(sources, i));
		for (size_t j = 0; j < i; j++)
			clash |= strcmp(basename(source_name(sources, i)),
					basename(source_name(sources, j))) == 0;
	}
	for (size_t i = 0; i < page->file_count; i++)
		page->file_names[i] = clash ? source_name(sources, i) : basename(source_name(sources, i));
}

/* The items borrow from @groups, which gets an object for each file. */
static int list_items(struct page *page, json_t *groups)
{
	json_t *result, *rows;
	size_t room = 1, file;
	const char *key;

	json_array_foreach(page->results, file, result)
		room += json_array_size(json_object_get(result, "results"));
	page->items = calloc(room, sizeof *page->items);
	if (!page->items)
		return -1;
	json_array_foreach(page->results, file, result) {
		json_array_append_new(groups, rows_group(result));
		json_object_foreach(json_array_get(groups, file), key, rows)
			if (!row_is_retest(json_array_get(rows, 0)))
				page->items[page->item_count++] =
					(struct item){ file, result, rows, json_array_get(rows, 0) };
	}
	return 0;
}

static struct label subject_of(const json_t *result)
{
	const json_t *ends = json_object_get(result, "ends");
	struct label subject = label_at(result, "command");

	if (json_object_get(json_array_get(ends, END_NEAR), "rail"))
		return subject;
	for (size_t i = END_NEAR; i <= END_FAR; i++)
		if (*text_at(json_array_get(ends, i), "host"))
			text_append(subject.text, sizeof subject.text, i ? " to %.100s" : ", %.100s",
				    text_at(json_array_get(ends, i), "host"));
	return subject;
}

static void write_head(const struct page *page)
{
	const json_t *result = json_array_get(page->results, 0);
	struct label subject = subject_of(result);

	if (page->file_count > 1)
		snprintf(subject.text, sizeof subject.text,
			 page->file_count > 2 ? "%s, %s and %zu more" : "%s and %s", page->file_names[0],
			 page->file_names[1], page->file_count - 2);
	fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
	      "<link rel=\"icon\" href=\"data:,\">\n",
	      page->out);
	html_element(page->out, "title", "rdmameter: %s", subject.text);
	fprintf(page->out, "\n<style>\n%s</style></head>\n<body><header><b>rdmameter</b> ", page_css);
	html_element(page->out, "span", "%s", subject.text);
	if (page->file_count == 1)
		html_element(page->out, "time", "%s", text_at(result, "started"));
	fputs("</header>\n<main>\n", page->out);
}

static void write_tables(const struct page *page, const json_t *tables)
{
	json_t *table;
	size_t i;

	if (!json_array_size(tables))
		return;
	fputs("<section>", page->out);
	json_array_foreach(tables, i, table)
		html_table(page->out, table);
	fputs("</section>\n", page->out);
}

int page_write(FILE *out, const void *content)
{
	const struct page_content *what = content;
	struct page page = { out, what->sources->results, json_array_size(what->sources->results) };
	json_t *groups = json_array(), *changes = comparison_tables(what->comparison);
	struct ranking ranking = ranking_of(page.results);
	int rc = list_items(&page, groups);

	name_files(&page, what->sources);
	write_head(&page);
	page_verdict(&page, what->comparison, &ranking);
	if (page.file_count <= PAGE_COLOURS)
		page_headlines(&page);
	fputs("<div class=\"figures\">", out);
	page_clusters(&page);
	page_charts(&page);
	fputs("</div>\n", out);
	write_tables(&page, changes);
	write_tables(&page, ranking.tables);
	page_details(&page);
	fprintf(out,
		"</main>\n<footer>Made by rdmameter " RDMAMETER_VERSION
		"</footer>\n<script>\n%s</script></body></html>\n",
		page_js);
	ranking_free(&ranking);
	json_decref(changes);
	json_decref(groups);
	free(page.items);
	return rc;
}
