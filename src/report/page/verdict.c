/* SPDX-License-Identifier: BSD-2-Clause */
/* The top of the page: the verdict, and the figures that one would quote. */
#include "report/compare.h"
#include "report/expect.h"
#include "report/outcome.h"
#include "report/page/html.h"
#include "report/page/page.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

enum { MOST_LISTED = 50 };

struct tally {
	size_t failed, unfinished, unjudged, faults, thresholds, missed, examined;
};

static size_t count_at(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key));
}

/* These commands come to a verdict unasked, unless they left something untested. */
static bool was_examined(const json_t *result)
{
	json_t *warning;
	size_t i;

	json_array_foreach(json_object_get(result, "warnings"), i, warning)
		if (strcmp(text_at(warning, "code"), "untested") == 0)
			return false;
	return text_find((const char *const[]){ "cluster", "doctor", "clock", NULL },
			 text_at(result, "command")) >= 0;
}

static struct tally take_tally(const struct page *page)
{
	struct tally n = { 0 };
	json_t *result;
	size_t file;

	json_array_foreach(page->results, file, result) {
		const json_t *error = json_object_get(result, "error");
		json_t *faults = expect_other_findings(result);

		if (json_is_object(error) && strcmp(text_at(error, "code"), "interrupted") != 0)
			n.failed++;
		else if (*result_unfinished(result).text)
			n.unfinished++;
		n.unjudged += count_at(result, "not_judged");
		n.faults += json_array_size(faults);
		n.thresholds += count_at(result, "expectations");
		n.examined += was_examined(result);
		n.missed += expect_missed(result);
		json_decref(faults);
	}
	return n;
}

/* Returns its class. */
static const char *sum_up(const struct page *page, char *text, size_t room)
{
	struct tally n = take_tally(page);

	if (n.failed)
		snprintf(text, room, page->file_count == 1 ? "The run failed" : "%zu of %zu runs failed",
			 n.failed, page->file_count);
	else if (n.faults)
		snprintf(text, room, "%zu fault%s found", n.faults, n.faults == 1 ? "" : "s");
	else if (n.missed)
		snprintf(text, room,
			 n.thresholds == 1 ? "The threshold was missed" : "%zu of %zu thresholds missed",
			 n.missed, n.thresholds);
	if (n.failed || n.faults || n.missed)
		return "bad";
	if (n.unjudged || n.unfinished) {
		snprintf(text, room, n.unjudged ? "Not judged" : "Not finished");
		return "warn";
	}
	if (n.thresholds) {
		snprintf(text, room, n.thresholds == 1 ? "The threshold was met" : "All %zu thresholds met",
			 n.thresholds);
		return "good";
	}
	snprintf(text, room,
		 n.examined == page->file_count ? "No fault found" : "Measured; no threshold was set");
	return n.examined == page->file_count ? "good" : "plain";
}

/* @said has a message or a kind, and may have differences and a remedy. */
static void write_point(const struct page *page, size_t file, const char *class, const char *word,
			const json_t *said)
{
	const json_t *differences = json_object_get(said, "differences");

	fprintf(page->out, "<li><b class=\"%s\">%s</b><div>", class, word);
	if (page->file_count > 1)
		html_text(page->out, "%s: ", page->file_names[file]);
	if (*text_at(said, "message"))
		html_text(page->out, "%s", text_at(said, "message"));
	else
		html_text(page->out, "%s %s", text_at(said, "kind"),
			  list_label(json_object_get(said, "hosts"), ", ").text);
	for (size_t i = 0; i < json_array_size(differences); i++)
		html_element(page->out, "small", "%s", value_label(json_array_get(differences, i)).text);
	if (*text_at(said, "remedy"))
		html_element(page->out, "small", "Remedy: %s", text_at(said, "remedy"));
	fputs("</div></li>\n", page->out);
}

/* Takes over @message. */
static void write_note(const struct page *page, size_t file, json_t *message)
{
	json_t *said = json_pack("{so}", "message", message);

	write_point(page, file, "warn", "Note", said);
	json_decref(said);
}

static bool is_software(const json_t *result)
{
	json_t *end;
	size_t i;

	json_array_foreach(json_object_get(result, "ends"), i, end)
		if (json_is_false(json_object_get(end, "rdma")))
			return true;
	return false;
}

static void write_points(const struct page *page, size_t file, bool with_faults)
{
	const json_t *result = json_array_get(page->results, file);
	json_t *faults = expect_other_findings(with_faults ? result : NULL), *each;
	double status = number_at(json_object_get(result, "trace"), "exit_status");
	size_t i;

	if (is_software(result))
		write_note(
			page, file,
			json_string("This is not RDMA hardware: the figures are of shared memory or TCP."));
	if (status)
		write_note(page, file, json_sprintf("The traced command ended with status %.0f.", status));
	if (json_is_object(json_object_get(result, "error")))
		write_point(page, file, "bad", "Error", json_object_get(result, "error"));
	else if (*result_unfinished(result).text)
		write_note(page, file, json_sprintf("The run %s.", result_unfinished(result).text));
	for (i = 0; i < MIN(json_array_size(faults), MOST_LISTED); i++)
		write_point(page, file, "bad", "Fault", json_array_get(faults, i));
	if (json_array_size(faults) > MOST_LISTED)
		html_element(page->out, "li", "And %zu more, which the result file has.",
			     json_array_size(faults) - MOST_LISTED);
	json_array_foreach(json_object_get(result, "expectations"), i, each) {
		bool met = json_is_true(json_object_get(each, "met"));

		if (!flag_at(each, "not_judged"))
			write_point(page, file, met ? "good" : "bad", met ? "Pass" : "Fail", each);
	}
	json_array_foreach(with_faults ? json_object_get(result, "not_judged") : NULL, i, each)
		write_point(page, file, "warn", "Not judged", each);
	json_array_foreach(json_object_get(result, "warnings"), i, each)
		write_point(page, file, "warn", "Warning", each);

	json_decref(faults);
}

static void write_sentences(const struct page *page, const json_t *sentences, size_t first)
{
	for (size_t i = first; i < json_array_size(sentences); i++)
		html_element(page->out, "li", "%s", json_string_value(json_array_get(sentences, i)) ?: "");
}

static void open_verdict(const struct page *page, const char *class, const char *headline, const char *gist)
{
	fprintf(page->out, "<section class=\"verdict %s\">", class);
	html_element(page->out, "h1", "%s", headline);
	if (*gist)
		html_element(page->out, "p", "%s", gist);
	fputs("<ul>", page->out);
}

/* The files' own faults are among what the comparison says. */
static void write_comparison(const struct page *page, const json_t *comparison)
{
	json_t *said = comparison_verdict(comparison);
	const char *outcome = text_at(comparison, "outcome");

	open_verdict(page, strcmp(outcome, "not_judged") == 0 ? "warn" : outcome,
		     json_string_value(json_array_get(said, 0)) ?: "",
		     json_string_value(json_array_get(said, 1)) ?: "");
	write_sentences(page, said, 2);
	json_decref(said);
}

static void write_results(const struct page *page, const struct ranking *ranking)
{
	json_t *unjudged = json_array(), *result;
	char headline[80];
	const char *class = sum_up(page, headline, sizeof headline);
	size_t i;

	json_array_foreach(page->results, i, result)
		json_array_extend(unjudged, json_object_get(result, "not_judged"));
	if (json_array_size(ranking->tables) && strcmp(class, "plain") == 0) {
		TEXT_COPY(headline,
			  json_array_size(ranking->outliers) ? "Some hosts stand out" : "No host stands out");
		class = json_array_size(ranking->outliers) ? "warn" : class;
	}
	open_verdict(page, class, headline,
		     json_array_size(unjudged) > 1 ? not_judged_summary(unjudged).text : "");
	write_sentences(page, ranking->outliers, 0);
	json_decref(unjudged);
}

void page_verdict(const struct page *page, const json_t *comparison, const struct ranking *ranking)
{
	if (comparison)
		write_comparison(page, comparison);
	else
		write_results(page, ranking);
	for (size_t file = 0; file < page->file_count; file++)
		write_points(page, file, !comparison);
	fputs("</ul></section>\n", page->out);
}

static const struct headline {
	const char *title, *test, *key, *value, *figure;
	bool highest;
} headlines[] = {
	{ "Highest bandwidth", "bw", "step", "", "gbps", true },
	{ "Highest message rate", "bw", "step", "", "mpps", true },
	{ "Lowest median latency", "lat", "step", "", "p50" },
	{ "Lowest p99 latency", "lat", "step", "", "p99" },
	{ "Longest latency", "lat", "step", "", "max", true },
	{ "Median link's bandwidth", "cluster", "step", "bw", "gbps", true },
	{ "Median link's latency", "cluster", "step", "lat", "p50" },
	{ "Median time to connect", "connect", "step", "total", "p50" },
	{ "Most connections a second", "connect", "step", "total", "connections_per_second", true },
	{ "Dearest registration", "register", "step", "register", "p50", true },
	{ "Dearest call, in all", "trace", "kind", "call", "total", true },
	{ "Cost of reading the clock", "clock", "step", "", "cost" },
	{ "Resolution of the clock", "clock", "step", "", "resolution" },
};

static double headline_value(const struct headline *h, const struct item *item)
{
	if (!item_is(item, "test", h->test) || !item_is(item, h->key, h->value) ||
	    number_at(json_object_get(item->row, "params"), "end"))
		return NAN;
	return rows_figure(item->rows, figure_named(h->figure));
}

static void write_headline(const struct page *page, const struct headline *h)
{
	const struct item *best[SOURCES_MAX] = { 0 };
	double values[SOURCES_MAX];
	bool any = false;

	for_each_item(item, page) {
		double value = headline_value(h, item);

		if (isnan(value) || (best[item->file] && (h->highest ? value <= values[item->file]
								     : value >= values[item->file])))
			continue;
		best[item->file] = item;
		values[item->file] = value;
		any = true;
	}
	if (!any)
		return;
	fprintf(page->out, "<div><dt>%s</dt>", h->title);
	for (size_t file = 0; file < page->file_count; file++) {
		if (!best[file])
			continue;
		fprintf(page->out, page->file_count > 1 ? "<dd><i class=\"c%zu\"></i>" : "<dd>",
			file % PAGE_COLOURS);
		html_element(page->out, "b", "%s", figure_show(figure_named(h->figure), values[file]).text);
		html_element(page->out, "small", page->file_count > 1 ? "%s \u00b7 %s" : "%s",
			     row_name(best[file]->row,
				      WITHOUT_TEST | (strcmp(h->key, "step") == 0 ? WITHOUT_STEP : 0))
				     .text,
			     page->file_names[file]);
		if (*rows_marks(best[file]->rows))
			html_element(page->out, "small", "%s", rows_marks(best[file]->rows));
		fputs("</dd>", page->out);
	}
	fputs("</div>\n", page->out);
}

void page_headlines(const struct page *page)
{
	fputs("<dl class=\"headlines\">", page->out);
	for (size_t i = 0; i < ARRAY_SIZE(headlines); i++)
		write_headline(page, &headlines[i]);
	fputs("</dl>\n", page->out);
}
