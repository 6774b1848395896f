/* SPDX-License-Identifier: BSD-2-Clause */
/* The format --html: one page that needs no other file, no network and no script. This is its frame. */
#include "report/compare/print.h"
#include "report/format.h"
#include "report/outcome.h"
#include "report/page/fabric.h"
#include "report/page/html.h"
#include "report/page/parts.h"
#include "report/rows.h"

#include <stdlib.h>

/* The browser itself then refuses to fetch anything. */
#define POLICY "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"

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
static void list_items(struct page *page, json_t *groups)
{
	size_t room = 0;

	for_each_json(result, page->results)
		room += count_at(result, "results");
	page->items = new_array(room, struct page_item);
	for_each_json(result, page->results) {
		json_array_append_new(groups, rows_group(result));
		for_each_member(key, rows, json_array_get(groups, index_of(result)))
			if (!row_is_retest(json_array_get(rows, 0)))
				page->items[page->item_count++] =
					(struct page_item){ index_of(result), result, rows,
							    json_array_get(rows, 0) };
	}
}

static struct label subject_of(const json_t *result)
{
	const json_t *ends = json_object_get(result, "ends");
	struct label subject = label_at(result, "command");

	if (result_is_cluster(result))
		return subject;
	for (size_t i = END_NEAR; i <= END_FAR; i++)
		if (*text_at(json_array_get(ends, i), "host"))
			label_add(&subject, i ? " to %.100s" : ", %.100s",
				  text_at(json_array_get(ends, i), "host"));
	return subject;
}

static void write_head(const struct page *page)
{
	const json_t *result = json_array_get(page->results, 0);
	struct label subject = subject_of(result);

	if (page->file_count > 1)
		subject = label_of(page->file_count > 2 ? "%s, %s and %zu more" : "%s and %s",
				   page->file_names[0], page->file_names[1], page->file_count - 2);
	fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
	      "<link rel=\"icon\" href=\"data:,\">\n",
	      page->out);
	fprintf(page->out, "<title>rdmameter: %s</title>\n<style>\n%s</style></head>\n",
		html(subject.text).text, page_css);
	fprintf(page->out, "<body><header><b>rdmameter</b> <span>%s</span>", html(subject.text).text);
	if (page->file_count == 1)
		html_element(page->out, "time", text_at(result, "started"));
	fputs("</header>\n<main>\n", page->out);
}

static int write_page(FILE *out, const struct saved_runs *runs)
{
	struct page page = { out, runs->sources.results, json_array_size(runs->sources.results) };
	struct ranking ranking = ranking_of(page.results, &html_markup);
	json_auto_t *groups = json_array();

	list_items(&page, groups);
	name_files(&page, &runs->sources);
	write_head(&page);
	page_verdict(&page, runs->comparison, &ranking);
	if (page.file_count <= PAGE_COLOURS)
		page_headlines(&page);
	page_fabrics(&page);
	fputs("<div class=\"figures\">", out);
	page_clusters(&page);
	page_traffic(&page);
	page_charts(&page);
	fputs("</div>\n<section>", out);
	comparison_print_tables(out, runs->comparison, &html_markup);
	fprintf(out, "%s</section>\n", ranking.tables ?: "");
	page_details(&page);
	fprintf(out,
		"</main>\n<footer>Made by rdmameter " RDMAMETER_VERSION
		"</footer>\n<script>\n%s</script></body></html>\n",
		page_js);
	ranking_free(&ranking);
	free(page.items);
	return 0;
}

const struct format html_format = { "html", "Save a web page that needs no network", "<!DOCTYPE html",
				    .report = write_page, .compare = write_page };
