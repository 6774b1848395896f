/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands report and compare, which read saved results. */
#include "cli/output.h"
#include "host/process.h"
#include "report/compare/compare.h"
#include "report/expect.h"
#include "report/job/merge.h"
#include "report/job/timelines.h"
#include "report/outcome.h"

struct report_request {
	struct output
		output; /* first, for its formats; and for the options that the measuring commands have too */
	enum format_use use;
	uint64_t threshold, tail_threshold;
	struct texts files, figures, only;
	struct saved_file saved[MOST_FORMATS]; /* for the formats that name a FILE */
	struct saved_runs runs;
	const char *timeline;
	bool separate;
};

#define AT(field) .offset = offsetof(struct report_request, field)

/* clang-format off */
static const struct option_row job_options[] = {
	{ "timeline", OPTION_TEXT, AT(timeline), .value = "FILE",
	  .help = "Merge the ranks' timelines for Perfetto; give them, or the traces that name them" },
	{ "separate", OPTION_FLAG, AT(separate), .help = "Show each rank's trace, and do not merge them" },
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
	{ 0 },
};
/* clang-format on */

/*
 * Leaves output.format NULL if nothing more is to be printed. Someone who takes --html for a flag would lose
 * the first of their results, even one that we cannot read, so the old file is checked.
 */
static int prepare_formats(struct report_request *r, struct error *err)
{
	const struct format *printed = r->output.format = format_choose(&r->output.choice, err);

	for (size_t i = 0; printed && formats[i]; i++) {
		if (!r->output.choice.paths[i])
			continue;
		struct label option = label_of("--%s", formats[i]->name);

		if (file_prepare(&r->saved[i], option.text, r->output.choice.paths[i], err) ||
		    file_check_kind(&r->saved[i], option.text, formats[i]->opening, err))
			return -1;
		if (r->saved[i].is_stdout && printed != &plain_format)
			return fail(err, "usage", "give the page a FILE", "%s - takes all of standard output",
				    option.text);
		if (printed == &plain_format && (r->saved[i].is_stdout || r->use == FOR_REPORT))
			r->output.format = NULL;
	}
	return printed ? 0 : -1;
}

struct rendering {
	const struct format *format;
	const struct saved_runs *runs;
};

static int render(FILE *out, const void *content)
{
	const struct rendering *what = content;

	if (what->runs->comparison)
		return what->format->compare(out, what->runs);
	return what->format->report(out, what->runs);
}

static void print_and_save(const struct report_request *r, struct error *err)
{
	if (r->output.format)
		render(stdout, &(struct rendering){ r->output.format, &r->runs });
	for (size_t i = 0; formats[i] && !error_held(err); i++)
		if (r->output.choice.paths[i])
			file_save(&r->saved[i], render, &(struct rendering){ formats[i], &r->runs }, err);
}

static int finish(struct report_request *r, int verdict, struct error *err)
{
	sources_free(&r->runs.sources);
	stream_flush(stdout, err);
	return command_finish(err) ?: verdict;
}

/* Thresholds, metrics and the lines of a spreadsheet are of each rank. */
static bool shows_a_job(const struct report_request *r)
{
	const struct format *format = r->output.format;

	return !r->separate && !r->output.expect.count &&
	       (!format || format == &plain_format || format == &json_format);
}

static int read_results(struct report_request *r, const char *const *paths, size_t count, struct error *err)
{
	if (expect_check(&r->output.expect, NULL, err) ||
	    sources_read_many(&r->runs.sources, paths, count, false, err))
		return -1;
	if (shows_a_job(r))
		job_merge(&r->runs.sources);
	if (r->output.format == &json_format && json_array_size(r->runs.sources.results) > 1)
		return fail(err, "usage", NULL, "--json takes one FILE");
	return expect_judge(&r->output.expect, r->runs.sources.results, err);
}

/* What a run said on standard error. */
static void print_problems(const json_t *result, const char *name)
{
	for_each_at(warning, result, "warnings")
		text_problem(stderr, label_of("%.300s: warning", name).text, warning);
	if (result_has_error(result))
		text_problem(stderr, label_of("%.300s: the run ended early", name).text,
			     json_object_get(result, "error"));
	else if (*result_unfinished(result).text)
		fprintf(stderr, "rdmameter: %.300s: the run %s\n", name, result_unfinished(result).text);
}

/* Only the thresholds of this command line count. */
static int verdict_of_thresholds(const json_t *results)
{
	json_auto_t *missed = expect_missed(results), *unjudged = gather_at(results, "not_judged");

	if (json_array_size(missed))
		return EXIT_VERDICT;
	return json_array_size(unjudged) ? EXIT_NOT_JUDGED : EXIT_DONE;
}

static int merge_timelines(const struct report_request *r, const char *const *paths, size_t count,
			   struct error *err)
{
	if (r->output.format != &plain_format || r->output.expect.count)
		error_set(err, "usage", "run report once for each",
			  "--timeline goes with no other output, nor with --expect");
	else
		timelines_merge(paths, count, "--timeline", r->timeline, err);
	return EXIT_DONE;
}

static int report(const struct command *command, char **argv)
{
	struct report_request r = { .use = FOR_REPORT };
	struct option_row format_rows[MOST_FORMATS] = { 0 };
	const struct option_group groups[] = { { "Options", format_rows, &r },
					       { NULL, expect_options, &r.output },
					       { NULL, histogram_options, &r.output },
					       { "The traces of a job", job_options, &r },
					       { 0 } };
	static const char *paths[SOURCES_MAX];
	struct error err = { 0 };

	format_options(format_rows, r.use);
	int count = command_parse_many(command, argv, groups, paths, SOURCES_MAX, &err);

	if (!count)
		error_set(&err, "usage", "save one with --output FILE", "report needs a FILE");
	if (count <= 0 || prepare_formats(&r, &err))
		return finish(&r, EXIT_DONE, &err);
	if (r.timeline)
		return finish(&r, merge_timelines(&r, paths, count, &err), &err);
	if (read_results(&r, paths, count, &err))
		return finish(&r, EXIT_DONE, &err);
	r.runs.histograms = r.output.histogram;
	r.runs.judged = r.output.expect.count;
	print_and_save(&r, &err);
	fflush(stdout);
	for_each_json(result, r.runs.sources.results) {
		print_problems(result, source_name(&r.runs.sources, index_of(result)));
		if (r.runs.judged && r.output.format != &plain_format)
			expect_print(stderr, result, true);
	}
	return finish(&r, r.runs.judged ? verdict_of_thresholds(r.runs.sources.results) : EXIT_DONE, &err);
}

const struct command report_command = { "report", "FILE...",
					"Results, or perftest's, as text, CSV, metrics or a web page",
					report };

static int read_sides(struct report_request *r, json_t *figures_asked, struct error *err)
{
	if (r->files.count != 2)
		return fail(err, "usage", "save each with --repeat 5 --output FILE",
			    "compare needs two files or folders, OLD and NEW");
	for (unsigned i = 0; i < r->figures.count; i++) {
		char copy[512], *rest = TEXT_COPY(copy, r->figures.item[i]), *word;

		while ((word = strsep(&rest, ","))) {
			const struct figure *figure = figure_asked("--figure", text_strip(word, ""), err);

			if (!figure)
				return -1;
			json_object_set_new(figures_asked, figure->name, json_true());
		}
	}
	return sources_read(&r->runs.sources, &r->files, true, err);
}

static int compare_files(const struct command *command, char **argv)
{
	struct report_request r = { .use = FOR_COMPARE };
	struct option_row format_rows[MOST_FORMATS] = { 0 };
	const struct option_group groups[] = { { "Options", compare_options, &r },
					       { NULL, format_rows, &r },
					       { 0 } };
	json_auto_t *figures_asked = json_object(), *comparison = NULL;
	struct error err = { 0 };

	format_options(format_rows, r.use);
	if (!command_parse(command, argv, groups, &r.files, 2, &err) && !prepare_formats(&r, &err) &&
	    !read_sides(&r, figures_asked, &err)) {
		struct criteria criteria = { (double)r.threshold / PERCENT,
					     (double)r.tail_threshold / PERCENT, figures_asked, &r.only };

		r.runs.comparison = comparison = compare(&r.runs.sources, &criteria, &err);
		print_and_save(&r, &err);
	}
	return finish(&r, output_verdict(comparison), &err);
}

const struct command compare_command = { "compare", "OLD NEW", "What got better or worse", compare_files };
