/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands report and compare, which read saved results. */
#include "cli/output.h"
#include "cli/pick.h"
#include "host/process.h"
#include "model/text.h"
#include "report/compare.h"
#include "report/csv.h"
#include "report/expect.h"
#include "report/page/page.h"
#include "report/prometheus.h"
#include "report/replay.h"

#include <string.h>

struct request {
	bool csv, json, prometheus, markdown;
	uint64_t threshold;
	struct texts files, figures;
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
	{ "figure", OPTION_TEXTS, AT(figures), .value = "LIST",
	  .help = "What to judge, as --expect names it: p99,max (bandwidth, median, connections a second)" },
	{ "json", OPTION_FLAG, AT(json), .help = "Print the comparison as one JSON document" },
	{ "markdown", OPTION_FLAG, AT(markdown), .help = "Print it as Markdown" },
	{ 0 },
};
static const struct option_row page_options[] = {
	{ "html", OPTION_TEXT, AT(html), .value = "FILE", .help = "Save a web page that needs no network" },
	{ 0 },
};
/* clang-format on */

/* Someone who takes --html for a flag would lose the first of their results. */
static int prepare_page(struct request *r, struct error *err)
{
	if (!r->html)
		return 0;
	if (file_prepare(&r->page, "--html", r->html, err))
		return -1;
	json_t *old = r->page.in_place ? NULL : result_read(r->page.path, &(struct error){ 0 });

	json_decref(old);
	return old ? fail(err, "usage", "name the page, as in --html report.html",
			  "--html: %.300s is a result, and would be lost", r->html)
		   : 0;
}

static int save_page(const struct request *r, const json_t *comparison, struct error *err)
{
	return r->html ? file_save(&r->page, page_write, &(struct page_content){ &r->sources, comparison },
				   err)
		       : 0;
}

static int finish(struct request *r, bool bad, struct error *err)
{
	json_decref(r->sources.results);
	stream_flush(stdout, err);
	return command_finish(err) ?: bad ? EXIT_VERDICT : EXIT_DONE;
}

static int check_report(const struct request *r, struct error *err)
{
	if (!r->files.count)
		return fail(err, "usage", "save one with --output FILE", "report needs a FILE");
	if (r->csv + r->json + r->prometheus > 1)
		return fail(err, "usage", NULL, "give only one of --csv, --json and --prometheus");
	if (r->json && r->files.count > 1)
		return fail(err, "usage", NULL, "--json takes one FILE");
	return expect_check(&r->output.expect, NULL, err);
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
}

/* Returns whether it missed a threshold of this command line. */
static bool print_result(const struct request *r, size_t index)
{
	const json_t *result = json_array_get(r->sources.results, index);
	bool several = r->files.count > 1, is_text = !r->csv && !r->json && !r->prometheus && !r->html;
	struct label name;

	TEXT_COPY(name.text, r->sources.names[index]);
	if (is_text && several)
		printf("%s==> %s <==\n", index ? "\n" : "", name.text);
	if (is_text)
		replay_text(stdout, result, r->output.histogram);
	else if (r->csv)
		replay_csv(stdout, result, several ? name.text : NULL);
	else if (r->json)
		json_write_document(stdout, result);
	print_problems(result, name.text);
	if (r->output.expect.count && !is_text)
		expect_print(stderr, result, true);
	return r->output.expect.count && expect_missed(result);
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
	bool missed = false;

	if (command_parse(command, argv, groups, &r.files, LIST_MAX, &err) || prepare_page(&r, &err) ||
	    check_report(&r, &err) || sources_read(&r.sources, &r.files, &err) ||
	    expect_judge(&r.output.expect, r.sources.results, &err))
		return finish(&r, false, &err);
	if (r.csv)
		csv_heading(stdout, r.files.count > 1);
	for (size_t i = 0; i < r.files.count; i++)
		missed |= print_result(&r, i);
	if (r.prometheus)
		prometheus_print(stdout, r.sources.results);
	save_page(&r, NULL, &err);
	return finish(&r, missed, &err);
}

const struct command report_command = { "report", "FILE...",
					"Results, or perftest's, as text, CSV, metrics or a web page",
					report };

static int check_compare(const struct request *r, json_t *figures_asked, struct error *err)
{
	if (r->files.count != 2)
		return fail(err, "usage", "save each with --repeat 5 --output FILE",
			    "compare needs two files, OLD and NEW");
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

static bool show_comparison(struct request *r, const struct criteria *criteria, struct error *err)
{
	json_t *comparison = compare(&r->sources, criteria, err);
	bool worse = json_array_size(json_object_get(comparison, "findings"));

	if (r->json)
		json_write_document(stdout, comparison);
	else
		comparison_print(stdout, comparison, r->markdown);
	if (!error_held(err))
		save_page(r, comparison, err);
	json_decref(comparison);
	return worse;
}

static int compare_files(const struct command *command, char **argv)
{
	struct request r = { 0 };
	const struct option_group groups[] = { { "Options", compare_options, &r },
					       { NULL, page_options, &r },
					       { 0 } };
	json_t *figures_asked = json_object();
	struct error err = { 0 };
	bool worse = false;

	if (!command_parse(command, argv, groups, &r.files, 2, &err) && !prepare_page(&r, &err) &&
	    !check_compare(&r, figures_asked, &err) && !sources_read(&r.sources, &r.files, &err))
		worse = show_comparison(
			&r, &(struct criteria){ (double)r.threshold / PERCENT, figures_asked }, &err);
	json_decref(figures_asked);
	return finish(&r, worse, &err);
}

const struct command compare_command = { "compare", "OLD NEW", "What got better or worse", compare_files };
