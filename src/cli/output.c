/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a command's result goes. */
#include "cli/output.h"

#include "host/process.h"
#include "host/spool.h"
#include "report/expect.h"
#include "report/label.h"

#include <ctype.h>

enum { TIME_PER_SAVING_TIME = 20 };

#define AT(field) .offset = offsetof(struct output, field)

/* clang-format off */
#define EXPECT_OPTION \
	{ "expect", OPTION_TEXTS, AT(expect), .value = "THRESHOLD", \
	  .help = "Exit 3 if a row misses it, 4 if one is not judged: 'gbps>=90%', 'read,4k:p99<5us'; " \
		  "may be repeated" }
/* clang-format on */

const struct option_row expect_options[] = { EXPECT_OPTION, { 0 } };

static const struct option_row other_options[] = {
	{ "output", OPTION_TEXT, AT(pattern), .value = "FILE",
	  .help = "Also save the JSON document; %h, %p and %r are host, process and rank; - prints it" },
	EXPECT_OPTION,
	{ "verbose", OPTION_FLAG, AT(verbose), .help = "Log each step, with its time, to standard error" },
	{ 0 },
};

struct option_row output_options[MOST_FORMATS + ARRAY_SIZE(other_options)];

__attribute__((constructor)) static void list_options(void)
{
	memcpy(output_options + format_options(output_options, FOR_RUN), other_options, sizeof other_options);
}

const struct option_row histogram_options[] = {
	{ "histogram", OPTION_FLAG, AT(histogram), .help = "Draw each row's distribution" },
	{ 0 },
};

/* --output - takes standard output for itself. */
static bool is_displaced(const struct output *output)
{
	return output->file.is_stdout && output->stream != stderr;
}

static const struct format *format_of(const struct output *output)
{
	return is_displaced(output) ? &json_format : output->format;
}

static struct live_run run_of(const struct output *output)
{
	return (struct live_run){ output->stream, output->result, output->view, output->histogram,
				  output->started };
}

int output_open(struct output *output, const struct view *view, char **argv, struct error *err)
{
	char command[16];

	/* The command was found in any letter case. */
	for (char *at = TEXT_COPY(command, argv[1]); *at; at++)
		*at = (char)tolower((unsigned char)*at);
	output->format = format_choose(&output->choice, err);
	if (!output->format || expect_check(&output->expect, command, err))
		return -1;
	if (output->pattern && file_prepare(&output->file, "--output", output->pattern, err))
		return -1;
	if (output->file.is_stdout && output->format != &plain_format && output->format != &json_format)
		return fail(err, "usage", "give --output a file of its own",
			    "--output and --%s would both go to standard output", output->format->name);
	if (output->verbose)
		rdmm_log_enable("all");
	output->opened_ns = rdmm_monotonic_ns();
	output->stream = spool_start();
	output->view = view;
	output->result = result_new(command, argv);
	return 0;
}

int output_row(struct output *output, const json_t *row, struct error *err)
{
	struct live_run run = run_of(output);

	if (text_is(row, "step", "interval") && spool_is_full()) {
		output->unshown_intervals++;
		return 0;
	}
	if (format_of(output)->row)
		format_of(output)->row(&run, row);
	output->started = true;
	return stream_flush(run.out, err);
}

bool output_has_checkpoints(const struct output *output)
{
	return output->pattern && !output->file.in_place;
}

static json_t *partial_result(json_t *result, json_t *running)
{
	json_t *partial = json_copy(result), *rows = json_copy(json_object_get(result, "results"));
	struct error cut = { 0 };

	error_set(&cut, "interrupted", NULL, "the test was still running when this was saved");
	if (running) {
		row_set_error(running, &cut);
		json_object_set_new(running, "cut_short", json_true());
		json_array_append(rows, running);
	}
	object_add(partial, "{so so sb}", "results", rows, "error", error_to_json(&cut), "partial", true);
	return partial;
}

/* A disk that fills is no reason to stop measuring: there may be room again by the end. */
void output_checkpoint(struct output *output, json_t *running)
{
	uint64_t began_ns = rdmm_monotonic_ns();
	uint64_t share_ns = SECOND + (began_ns - output->opened_ns) / TIME_PER_SAVING_TIME;
	struct error unsaved = { 0 };

	if (!output_has_checkpoints(output) || output->saving_ns > share_ns)
		return;
	json_auto_t *partial = partial_result(output->result, running);
	bool failed = file_save_partial(&output->file, partial, !output->partial_tried, &unsaved);

	if (failed && !output->partial_failed)
		fprintf(stderr, "rdmameter: warning: %s; the run goes on, but may not be saved\n",
			unsaved.message);
	output->partial_tried = true;
	output->partial_saved |= !failed;
	output->partial_failed = failed;
	output->saving_ns += rdmm_monotonic_ns() - began_ns;
}

static void save(struct output *output, struct error *err)
{
	bool failed = file_save_result(&output->file, output->result, err);

	if (failed && output->partial_saved)
		TEXT_COPY(err->remedy,
			  "what was saved during the run is in the file of that name with .partial");
	else if (output->partial_saved)
		file_remove_partial(&output->file);
}

/* A threshold that fits no row is the run's error, unless it has one already. */
static void judge(struct output *output, struct error *err)
{
	json_auto_t *results = json_pack("[O]", output->result);
	struct error unfit = { 0 };

	if (error_held(err))
		json_object_set_new(output->result, "error", error_to_json(err));
	if (expect_judge(&output->expect, results, &unfit)) {
		error_adopt(err, &unfit);
		json_object_set_new(output->result, "error", error_to_json(err));
	}
}

int output_verdict(const json_t *result)
{
	if (count_at(result, "findings"))
		return EXIT_VERDICT;
	return count_at(result, "not_judged") ? EXIT_NOT_JUDGED : EXIT_DONE;
}

int output_close(struct output *output, struct error *err)
{
	json_auto_t *result = output->result;
	const struct format *format = format_of(output);
	bool on_stderr = output->stream == stderr;
	struct live_run run = run_of(output);
	struct error unsaved = { 0 };

	if (output->unshown_intervals)
		result_warn_of(result, "output", NULL,
			       "%s intervals were not printed, since nothing was reading",
			       show_count((double)output->unshown_intervals).text);
	judge(output, err);
	if (output->pattern && !is_displaced(output))
		save(output, &unsaved);
	if (format->end)
		format->end(&run);
	stream_flush(output->stream, err);
	spool_finish(err);
	/* A document on standard error has its warnings in it, and text after it would make it invalid. */
	if (format != &json_format || !on_stderr) {
		for_each_at(warning, result, "warnings")
			text_problem(stderr, "warning", warning);
		if (format != &plain_format)
			expect_print(stderr, result, true);
	}
	int status = command_finish(err), saving = command_finish(&unsaved);

	if (!status)
		status = saving ?: output_verdict(result);
	return status;
}
