/* SPDX-License-Identifier: BSD-2-Clause */
/* The top of the page: the verdict, and the figures that one would quote. */
#include "report/cluster_notes.h"
#include "report/compare/print.h"
#include "report/expect.h"
#include "report/outcome.h"
#include "report/page/html.h"
#include "report/page/parts.h"
#include "report/rows.h"
#include "report/sweep.h"

#include <math.h>

enum { MOST_LISTED = 50 };

struct page_summary {
	const char *class;
	struct label words;
};

/* These commands come to a verdict unasked, unless they left something untested. */
static bool was_examined(const json_t *result)
{
	if (text_is(result, "command", "adapters"))
		return count_at(result, "results"); /* --list has none */
	return !find_text(json_object_get(result, "warnings"), "code", "untested") &&
	       text_find((const char *const[]){ "cluster", "doctor", "clock", "topology", "locate", NULL },
			 text_at(result, "command")) >= 0;
}

/* What the page's results add up to. */
struct verdict_counts {
	size_t failed, unfinished, unjudged, faults, thresholds, missed, examined;
};

static struct verdict_counts count_verdicts(const struct page *page)
{
	json_auto_t *missed = expect_missed(page->results);
	struct verdict_counts n = { .missed = json_array_size(missed) };

	for_each_json(result, page->results) {
		json_auto_t *faults = expect_other_findings(result);

		n.failed += result_failed(result);
		n.unfinished += *result_unfinished(result).text != '\0';
		n.unjudged += count_at(result, "not_judged");
		n.faults += json_array_size(faults);
		n.thresholds += count_at(result, "expectations");
		n.examined += was_examined(result);
	}
	return n;
}

/* The page's first words, and their colour. */
static struct page_summary sum_up(const struct page *page, const struct ranking *ranking)
{
	struct verdict_counts n = count_verdicts(page);

	if (n.failed)
		return (struct page_summary){
			"bad", label_of(page->file_count == 1 ? "The run failed" : "%zu of %zu runs failed",
					n.failed, page->file_count)
		};
	if (n.faults)
		return (struct page_summary){ "bad", label_of("%zu fault%s found", n.faults,
							      n.faults == 1 ? "" : "s") };
	if (n.missed)
		return (struct page_summary){ "bad",
					      label_of(n.thresholds == 1 ? "The threshold was missed"
									 : "%zu of %zu thresholds missed",
						       n.missed, n.thresholds) };
	if (n.unjudged || n.unfinished)
		return (struct page_summary){ "warn", label_of(n.unjudged ? "Not judged" : "Not finished") };
	if (n.thresholds)
		return (struct page_summary){ "good", label_of(n.thresholds == 1 ? "The threshold was met"
										 : "All %zu thresholds met",
							       n.thresholds) };
	if (n.examined == page->file_count)
		return (struct page_summary){ "good", { "No fault found" } };
	if (json_array_size(ranking->outliers))
		return (struct page_summary){ "warn", { "Some hosts stand out" } };
	return (struct page_summary){ "plain", label_of(ranking->length ? "No host stands out"
									: "Measured; no threshold was set") };
}

/* @said may have differences and a remedy, or be NULL. */
static void write_item(const struct page *page, size_t file, const char *class, const char *word,
		       const char *text, const json_t *said)
{
	fprintf(page->out, "<li><b class=\"%s\">%s</b><div>", class, word);
	if (page->file_count > 1)
		fprintf(page->out, "%s: ", html(page->file_names[file]).text);
	fputs(html(text).text, page->out);
	for_each_at(difference, said, "differences")
		html_element(page->out, "small", value_label(difference).text);
	if (*text_at(said, "remedy"))
		html_element(page->out, "small", label_of("Remedy: %s", text_at(said, "remedy")).text);
	fputs("</div></li>\n", page->out);
}

/* @said has a message or a kind. */
static void write_point(const struct page *page, size_t file, const char *class, const char *word,
			const json_t *said)
{
	struct label kind = label_of("%s %s", text_at(said, "kind"),
				     list_label(json_object_get(said, "hosts"), ", ").text);

	write_item(page, file, class, word, *text_at(said, "message") ? text_at(said, "message") : kind.text,
		   said);
}

static void write_remark(const struct page *page, size_t file, const char *text)
{
	write_item(page, file, "warn", "Note", text, NULL);
}

static bool is_software(const json_t *result)
{
	for_each_at(end, result, "ends")
		if (json_is_false(json_object_get(end, "rdma")))
			return true;
	return false;
}

static void write_points(const struct page *page, size_t file, bool with_faults)
{
	const json_t *result = json_array_get(page->results, file);
	json_auto_t *faults = expect_other_findings(with_faults ? result : NULL);
	double status = number_at(json_object_get(result, "trace"), "exit_status");

	if (is_software(result))
		write_remark(page, file,
			     "This is not RDMA hardware: the figures are of shared memory or TCP.");
	if (status)
		write_remark(page, file, label_of("The traced command ended with status %.0f.", status).text);
	if (result_has_error(result))
		write_point(page, file, "bad", "Error", json_object_get(result, "error"));
	else if (*result_unfinished(result).text)
		write_remark(page, file, label_of("The run %s.", result_unfinished(result).text).text);
	for (size_t i = 0; i < MIN(json_array_size(faults), MOST_LISTED); i++)
		write_point(page, file, "bad", "Fault", json_array_get(faults, i));
	if (json_array_size(faults) > MOST_LISTED)
		html_element(page->out, "li",
			     label_of("And %zu more, which the result file has.",
				      json_array_size(faults) - MOST_LISTED)
				     .text);
	if (with_faults && *text_at(result, "drain"))
		write_item(page, file, "bad", "Drain", text_at(result, "drain"), NULL);
	json_auto_t *notes = cluster_notes(result);

	for_each_json(note, notes)
		write_remark(page, file, json_string_value(note));
	for_each_at(each, result, "expectations") {
		bool met = flag_at(each, "met");

		if (!flag_at(each, "not_judged"))
			write_point(page, file, met ? "good" : "bad", met ? "Pass" : "Fail", each);
	}
	for_each_json(each, with_faults ? json_object_get(result, "not_judged") : NULL)
		write_point(page, file, "warn", "Not judged", each);
	for_each_at(each, result, "warnings")
		write_point(page, file, "warn", "Warning", each);
}

static void open_verdict(const struct page *page, struct page_summary summary, const char *gist,
			 const json_t *sentences)
{
	fprintf(page->out, "<section class=\"verdict %s\"><h1>%s</h1>", summary.class,
		html(summary.words.text).text);
	if (*gist)
		html_element(page->out, "p", gist);
	fputs("<ul>", page->out);
	for_each_json(each, sentences)
		html_element(page->out, "li", json_string_value(each) ?: "");
}

/* The files' own faults are among what the comparison says. */
static void write_comparison(const struct page *page, const json_t *comparison)
{
	json_auto_t *summary = comparison_summary(comparison), *details = comparison_details(comparison);
	const char *class =
		text_is(comparison, "outcome", "not_judged") ? "warn" : text_at(comparison, "outcome");

	open_verdict(page, (struct page_summary){ class, comparison_outcome(comparison) },
		     json_string_value(summary) ?: "", details);
}

static void write_results(const struct page *page, const struct ranking *ranking)
{
	json_auto_t *unjudged = gather_at(page->results, "not_judged");

	open_verdict(page, sum_up(page, ranking),
		     json_array_size(unjudged) > 1 ? not_judged_summary(unjudged).text : "",
		     ranking->outliers);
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
	{ "All adapters together", "bw", "step", "together", "gbps", true },
	{ "Median link's bandwidth", "cluster", "step", "bw", "gbps", true },
	{ "Median link's latency", "cluster", "step", "lat", "p50" },
	{ "Median time to connect", "connect", "step", "total", "p50" },
	{ "Most connections a second", "connect", "step", "total", "connections_per_second", true },
	{ "Slowest registration", "register", "step", "register", "p50", true },
	{ "Slowest call, in all", "trace", "kind", "call", "total", true },
	{ "Cost of reading the clock", "clock", "step", "", "cost" },
	{ "Resolution of the clock", "clock", "step", "", "resolution" },
};

static double headline_value(const struct headline *h, const struct page_item *item)
{
	if (!text_is(item->row, "test", h->test) || !text_is(item->row, h->key, h->value) ||
	    param_at(item->row, "end"))
		return NAN;
	return rows_figure(item->rows, figure_named(h->figure));
}

static void write_headline(const struct page *page, const struct headline *h)
{
	const struct page_item *best[SOURCES_MAX] = { 0 };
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
		html_element(page->out, "b", figure_show(figure_named(h->figure), values[file]).text);
		html_element(
			page->out, "small",
			label_of(page->file_count > 1 ? "%s \u00b7 %s" : "%s",
				 row_name(best[file]->row,
					  WITHOUT_TEST | (strcmp(h->key, "step") == 0 ? WITHOUT_STEP : 0))
					 .text,
				 page->file_names[file])
				.text);
		if (*rows_marks(best[file]->rows))
			html_element(page->out, "small", rows_marks(best[file]->rows));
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
	for_each_json(result, page->results) {
		json_auto_t *sweeps = sweeps_summarise(result);

		for_each_json(entry, sweeps)
			html_element(page->out, "p", sweep_verdict(entry).text);
	}
}
