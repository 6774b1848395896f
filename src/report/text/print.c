/* SPDX-License-Identifier: BSD-2-Clause */
/* The default format: text for a person, of a run as it goes or of saved results. */
#include "report/compare/print.h"
#include "report/adapters.h"
#include "report/expect.h"
#include "report/format.h"
#include "report/hardware.h"
#include "report/ranking.h"
#include "report/rows.h"
#include "report/text/extras.h"

static void plain_row(FILE *out, const json_t *result, const json_t *row)
{
	(void)result;
	fputs(row_name(row, NAME_WHOLE).text, out);
	for_each_figure(each)
		if (json_is_number(figure_json(each, row)))
			fprintf(out, "  %s %s", each->title, figure_show(each, figure_in(each, row)).text);
	text_row_end(out, row);
}

/* For the rows of a test that a later release has added. */
static const struct view plain_view = { .row = plain_row };

/* A command's view shows the rows of its tests. The last three take what is left, in any document. */
static const struct command_view {
	const char *command;
	const struct view *view;
	const char *const tests[5];
} command_views[] = {
	{ "survey", &survey_view, { "lat", "bw", "connect" } },
	{ "adapters", &adapters_view, { "lat", "bw" } },
	{ "connect", &connect_view, { "connect" } },
	{ "register", &register_view, { "register" } },
	{ "cluster", &cluster_view, { "cluster", "lat", "bw" } },
	{ "trace", &trace_view, { "trace" } },
	{ "clock", &clock_view, { "clock" } },
	{ "doctor", &doctor_view, { "doctor" } },
	{ "topology", &topology_view, { "topology" } },
	{ "locate", &locate_view, { "locate", "cluster", "lat", "bw" } },
	{ NULL, &latency_view, { "lat" } },
	{ NULL, &bandwidth_view, { "bw" } },
	{ NULL, &plain_view, { NULL } },
};

static const struct command_view *view_of(const json_t *result, const json_t *row)
{
	const struct command_view *s = command_views;

	while (*s->tests && ((s->command && strcmp(s->command, text_at(result, "command")) != 0) ||
			     text_find(s->tests, text_at(row, "test")) < 0))
		s++;
	return s;
}

static void print_row(const struct live_run *run, const json_t *row)
{
	if (!run->started && run->view->heading)
		run->view->heading(run->out, run->result);
	if (run->view->row)
		run->view->row(run->out, run->result, row);
	if (run->histograms)
		text_histogram(run->out, json_object_get(row, "latency_ns"));
}

static void print_end(const struct live_run *run)
{
	if (hardware_print_map(run->out, run->result, &plain_markup) || !run->started)
		return;
	if (run->view->closing)
		run->view->closing(run->out, run->result);
	text_repeats(run->out, run->result);
	adapters_print_findings(run->out, run->result);
	expect_print(run->out, run->result, false);
	hardware_print_adapters(run->out, run->result, false, &plain_markup);
}

/* The view sees its rows arrive one by one, as it does in a run. Returns whether there were any. */
static bool replay_view(FILE *out, const json_t *result, const struct command_view *owner, bool histograms,
			bool first)
{
	json_auto_t *part = json_copy((json_t *)result);
	struct live_run run = { out, part, owner->view, histograms };

	json_object_del(part, "results");
	for_each_row(row, result) {
		if (view_of(result, row) != owner)
			continue;
		append_at(part, "results", json_incref(row));
		if (!run.started && !first)
			fputc('\n', out);
		replay_row(&run, row, print_row);
	}
	if (run.started && run.view->closing)
		run.view->closing(out, part);
	return run.started;
}

static void replay(FILE *out, const json_t *result, bool histograms)
{
	bool any = hardware_print_map(out, result, &plain_markup);

	for (size_t i = 0; i < ARRAY_SIZE(command_views); i++)
		any |= replay_view(out, result, &command_views[i], histograms, !any);
	if (!any)
		fputs("This result has no rows.\n", out);
	text_repeats(out, result);
	adapters_print_findings(out, result);
	expect_print(out, result, false);
	hardware_print_adapters(out, result, false, &plain_markup);
}

static int print_report(FILE *out, const struct saved_runs *runs)
{
	const json_t *results = runs->sources.results;

	if (runs->judged)
		expect_print_outcome(out, results);
	ranking_print(out, results);
	for_each_json(result, results) {
		if (json_array_size(results) > 1)
			fprintf(out, "%s==> %s <==\n", index_of(result) ? "\n" : "",
				source_name(&runs->sources, index_of(result)));
		replay(out, result, runs->histograms);
	}
	return 0;
}

static int print_comparison(FILE *out, const struct saved_runs *runs)
{
	comparison_print(out, runs->comparison, false);
	return 0;
}

const struct format plain_format = {
	.row = print_row, .end = print_end, .report = print_report, .compare = print_comparison
};
