/* SPDX-License-Identifier: BSD-2-Clause */
/* A saved result as text or CSV, as its command printed it. */
#include "report/replay.h"

#include "report/cluster.h"
#include "report/connect.h"
#include "report/csv.h"
#include "report/doctor.h"
#include "report/expect.h"
#include "report/rows.h"
#include "report/trace.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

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
static const struct showing {
	const char *command;
	const struct view *view;
	const char *const tests[4];
} showings[] = {
	{ "survey", &survey_view, { "lat", "bw", "connect" } },
	{ "connect", &connect_view, { "connect" } },
	{ "register", &register_view, { "register" } },
	{ "cluster", &cluster_view, { "cluster", "lat", "bw" } },
	{ "trace", &trace_view, { "trace" } },
	{ "clock", &clock_view, { "clock" } },
	{ "doctor", &doctor_view, { "doctor" } },
	{ NULL, &latency_view, { "lat" } },
	{ NULL, &bandwidth_view, { "bw" } },
	{ NULL, &plain_view, { NULL } },
};

static const struct showing *showing_of(const json_t *result, const json_t *row)
{
	const struct showing *s = showings;

	while (*s->tests && ((s->command && strcmp(s->command, text_at(result, "command")) != 0) ||
			     text_find(s->tests, text_at(row, "test")) < 0))
		s++;
	return s;
}

/* One of @row's intervals as a new row, as it was printed when it ended. */
static json_t *interval_row(const json_t *row, json_t *interval)
{
	json_t *made = row_identity(row);

	json_object_update_new(made, json_pack("{ss ss sO* sO*}", "step", "interval", "status", "ok",
					       "repeat", json_object_get(row, "repeat"), "load",
					       json_object_get(row, "load")));
	json_object_update(made, interval);
	return made;
}

static void show_row(FILE *out, const struct view *view, const json_t *result, const json_t *row)
{
	json_t *interval;
	size_t i;

	json_array_foreach(json_object_get(row, "intervals"), i, interval) {
		json_t *made = interval_row(row, interval);

		view->row(out, result, made);
		json_decref(made);
	}
	view->row(out, result, row);
}

/* The view sees its rows arrive one by one, as it does in a run. Returns whether there were any. */
static bool show_rows(FILE *out, const json_t *result, const struct showing *showing, bool histograms,
		      bool first)
{
	json_t *part = json_copy((json_t *)result), *rows = json_array(), *row;
	const struct view *view = showing->view;
	size_t i;

	json_object_set_new(part, "results", rows);
	json_object_set_new(part, "findings", expect_other_findings(result));
	json_array_foreach(json_object_get(result, "results"), i, row) {
		if (showing_of(result, row) != showing)
			continue;
		json_array_append(rows, row);
		if (json_array_size(rows) == 1 && !first)
			fputc('\n', out);
		if (json_array_size(rows) == 1 && view->heading)
			view->heading(out, part);
		if (view->row)
			show_row(out, view, part, row);
		if (histograms)
			text_histogram(out, json_object_get(row, "latency_ns"));
	}
	bool any = json_array_size(rows);

	if (any && view->closing)
		view->closing(out, part);
	json_decref(part);
	return any;
}

void replay_text(FILE *out, const json_t *result, bool histograms)
{
	bool any = false;

	for (size_t i = 0; i < ARRAY_SIZE(showings); i++)
		any |= show_rows(out, result, &showings[i], histograms, !any);
	if (!any)
		fputs("This result has no rows.\n", out);
	text_repeats(out, result);
	expect_print(out, result, false);
}

void replay_csv(FILE *out, const json_t *result, const char *file)
{
	json_t *row, *interval;
	size_t i, j;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		json_array_foreach(json_object_get(row, "intervals"), j, interval) {
			json_t *made = interval_row(row, interval);

			csv_row(out, result, made, file);
			json_decref(made);
		}
		csv_row(out, result, row, file);
	}
}
