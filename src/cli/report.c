/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands report and compare, which read saved results. */
#include "cli/output.h"
#include "cli/pick.h"
#include "host/process.h"
#include "report/compare.h"
#include "report/csv.h"
#include "report/expect.h"
#include "report/outcome.h"
#include "report/page/page.h"
#include "report/prometheus.h"
#include "report/ranking.h"
#include "report/replay.h"
#include "util/text.h"

#include <string.h>

struct request {
	bool csv, json, prometheus, markdown;
	uint64_t threshold, tail_threshold;
	struct texts files, figures, only;
	struct output output; /* for the options that the measuring commands have too */
	const char *html;
	struct saved_file page;
	struct sources sources;
};

#define AT(field) .offset = offsetof(struct request, field)

/* clang-format off */
static const struct option_row report_options[] = {
	{ "csv", OPTION_FLAG, AT(csv), .help = "Print each row as CSV" },
	{ "json", OPTION_FLAG, AT(json), .help = "Print the result as one JSON document" },
	{ "prometheus", OPTION_FLAG, AT(prometheus), .help = "Print gauges for node_exporter's textfile collector" },
	{ 0 },
};

static const struct option_row compare_options[] = {
	{ "threshold", OPTION_NUMBER, AT(threshold), UNIT_PERCENT, 0, 10000 * PERCENT, .preset = "5%",
	  .value = "PERCENT", .help = "A regression is worse by more than this, and beyond the noise" },
	{ "tail-threshold", OPTION_NUMBER, AT(tail_threshold), UNIT_PERCENT, 0, 10000 * PERCENT, .preset = "75%",
	  .value = "PERCENT", .help = "The same for p99 and the rest of the tail" },
	{ "only", OPTION_TEXTS, AT(only), .value = "WORDS",
	  .help = "Compare only these rows, in the words of --expect: write,64k; may be repeated" },
	{ "figure", OPTION_TEXTS, AT(figures), .value = "LIST",
	  .help = "What to judge, as --expect names it: p99,max (bandwidth, median, p99, connections a second)" },
	{ "json", OPTION_FLAG, AT(json), .help = "Print the comparison as one JSON document" },
	{ "markdown", OPTION_FLAG, AT(markdown), .help = "Print it as Markdown" },
	{ 0 },
};
static const struct option_row page_options[] = {
	{ "html", OPTION_TEXT, AT(html), .value = "FILE", .help = "Save a web page that needs no network" },
	{ 0 },
};
/* clang-format on */

/* Someone who takes --html for a flag would lose the first of their results, even one that we cannot read. */
static int prepare_page(struct request *r, struct error *err)
{
	if (!r->html)
		return 0;
	if (file_prepare(&r->page, "--html", r->html, err))
		return -1;
	if (r->page.is_stdout && r->csv + r->json + r->prometheus + r->markdown)
		return fail(err, "usage", "give the page a FILE", "--html - takes all of standard output");
	return file_check_kind(&r->page, "--html", "<!DOCTYPE html", err);
}

static int save_page(const struct request *r, const json_t *comparison, struct error *err)
{
	return r->html ? file_save(&r->page, page_write, &(struct page_content){ &r->sources, comparison },
				   err)
		       : 0;
}

static int finish(struct request *r, int verdict, struct error *err)
{
	sources_free(&r->sources);
	stream_flush(stdout, err);
	return command_finish(err) ?: verdict;
}

static int check_report(const struct request *r, struct error *err)
{
	if (!r->files.count)
		return fail(err, "usage", "save one with --output FILE", "report needs a FILE");
	if (r->csv + r->json + r->prometheus > 1)
		return fail(err, "usage", NULL, "give only one of --csv, --json and --prometheus");
	return expect_check(&r->output.expect, NULL, err);
}

static int read_results(struct request *r, struct error *err)
{
	if (sources_read(&r->sources, &r->files, err))
		return -1;
	if (r->json && json_array_size(r->sources.results) > 1)
		return fail(err, "usage", NULL, "--json takes one FILE");
	return 0;
}

/* What a run said on standard error. */
static void print_problems(const json_t *result, const char *name)
{
	const json_t *error = json_object_get(result, "error");
	char kind[400];
	json_t *warning;
	size_t i;

	fflush(stdout);
	snprintf(kind, sizeof kind, "%.300s: warning", name);
	json_array_foreach(json_object_get(result, "warnings"), i, warning)
		text_problem(stderr, TEXT_COPY(kind, kind), warning);
	snprintf(kind, sizeof kind, "%.300s: the run ended early", name);
	if (json_is_object(error))
		text_problem(stderr, TEXT_COPY(kind, kind), error);
	else if (*result_unfinished(result).text)
		fprintf(stderr, "rdmameter: %.300s: the run %s\n", name, result_unfinished(result).text);
}

static bool is_text(const struct request *r)
{
	return !r->csv && !r->json && !r->prometheus && !r->html;
}

static void print_result(const struct request *r, size_t index)
{
	const json_t *result = json_array_get(r->sources.results, index);
	const char *name = source_name(&r->sources, index);
	bool several = json_array_size(r->sources.results) > 1;

	if (is_text(r) && several)
		printf("%s==> %s <==\n", index ? "\n" : "", name);
	if (is_text(r))
		replay_text(stdout, result, r->output.histogram);
	else if (r->csv)
		replay_csv(stdout, result, several ? name : NULL);
	else if (r->json)
		json_write_document(stdout, result);
	print_problems(result, name);
	if (r->output.expect.count && !is_text(r))
		expect_print(stderr, result, true);
}

/* Only the thresholds of this command line count. */
static int verdict_of_thresholds(const struct request *r)
{
	int verdict = EXIT_DONE;
	json_t *result;
	size_t i;

	if (!r->output.expect.count)
		return EXIT_DONE;
	json_array_foreach(r->sources.results, i, result) {
		if (expect_missed(result))
			return EXIT_VERDICT;
		if (json_array_size(json_object_get(result, "not_judged")))
			verdict = EXIT_NOT_JUDGED;
	}
	return verdict;
}

static int report(const struct command *command, char **argv)
{
	struct request r = { 0 };
	struct picked expect = options_pick(output_options, "expect");
	const struct option_group groups[] = { { "Options", report_options, &r },
					       { NULL, page_options, &r },
					       { NULL, expect.table, &r.output },
					       { NULL, histogram_options, &r.output },
					       { 0 } };
	struct error err = { 0 };

	if (command_parse(command, argv, groups, &r.files, LIST_MAX, &err) || prepare_page(&r, &err) ||
	    check_report(&r, &err) || read_results(&r, &err) ||
	    expect_judge(&r.output.expect, r.sources.results, &err))
		return finish(&r, EXIT_DONE, &err);
	if (is_text(&r) && r.output.expect.count)
		expect_print_outcome(stdout, r.sources.results);
	if (is_text(&r))
		ranking_print(stdout, r.sources.results);
	if (r.csv)
		csv_heading(stdout, json_array_size(r.sources.results) > 1);
	for (size_t i = 0; i < json_array_size(r.sources.results); i++)
		print_result(&r, i);
	if (r.prometheus)
		prometheus_print(stdout, r.sources.results);
	save_page(&r, NULL, &err);
	return finish(&r, verdict_of_thresholds(&r), &err);
}

const struct command report_command = { "report", "FILE...",
					"Results, or perftest's, as text, CSV, metrics or a web page",
					report };

static int check_compare(const struct request *r, json_t *figures_asked, struct error *err)
{
	if (r->files.count != 2)
		return fail(err, "usage", "save each with --repeat 5 --output FILE",
			    "compare needs two files or folders, OLD and NEW");
	if (r->json && r->markdown)
		return fail(err, "usage", NULL, "give only one of --json and --markdown");
	for (unsigned i = 0; i < r->figures.count; i++) {
		char copy[512], *rest = TEXT_COPY(copy, r->figures.item[i]), *word;

		while ((word = strsep(&rest, ","))) {
			const struct figure *figure = figure_asked("--figure", text_strip(word, ""), err);

			if (!figure)
				return -1;
			json_object_set_new(figures_asked, figure->name, json_true());
		}
	}
	return 0;
}

static int show_comparison(struct request *r, const json_t *figures_asked, struct error *err)
{
	struct criteria criteria = { (double)r->threshold / PERCENT, (double)r->tail_threshold / PERCENT,
				     figures_asked, &r->only };
	json_t *comparison = compare(&r->sources, &criteria, err);
	int verdict = EXIT_DONE;

	if (json_array_size(json_object_get(comparison, "findings")))
		verdict = EXIT_VERDICT;
	else if (json_array_size(json_object_get(comparison, "not_judged")))
		verdict = EXIT_NOT_JUDGED;
	if (r->json)
		json_write_document(stdout, comparison);
	else if (!r->page.is_stdout)
		comparison_print(stdout, comparison, r->markdown);
	if (!error_held(err))
		save_page(r, comparison, err);
	json_decref(comparison);
	return verdict;
}

static int compare_files(const struct command *command, char **argv)
{
	struct request r = { 0 };
	const struct option_group groups[] = { { "Options", compare_options, &r },
					       { NULL, page_options, &r },
					       { 0 } };
	json_t *figures_asked = json_object();
	struct error err = { 0 };
	int verdict = EXIT_DONE;

	if (!command_parse(command, argv, groups, &r.files, 2, &err) && !prepare_page(&r, &err) &&
	    !check_compare(&r, figures_asked, &err) && !sources_read_merged(&r.sources, &r.files, &err))
		verdict = show_comparison(&r, figures_asked, &err);
	json_decref(figures_asked);
	return finish(&r, verdict, &err);
}

const struct command compare_command = { "compare", "OLD NEW", "What got better or worse", compare_files };
