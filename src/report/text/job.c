/* SPDX-License-Identifier: BSD-2-Clause */
/* A merged job as text: its findings, its ranks, and the traffic between them. */
#include "report/text/job.h"

#include "report/job/grid.h"
#include "report/job/sums.h"
#include "report/table.h"

#include <math.h>

enum { MOST_FINDINGS = 12, MOST_RANKS = 16, MOST_FIGURES = 8 };

static bool has_posts(const json_t *result)
{
	for_each_row(row, result)
		if (text_is(row, "kind", "rank") && number_at(row, "operations"))
			return true;
	return false;
}

static void print_findings(FILE *out, const json_t *result)
{
	size_t count = count_at(result, "findings");

	fputc('\n', out);
	if (!count)
		fputs(has_posts(result) ? "No rank stands out.\n"
					: "No rank was seen to post, so none is judged.\n",
		      out);
	for (size_t i = 0; i < MIN(count, MOST_FINDINGS); i++) {
		const json_t *finding = item_at(result, "findings", i);

		fprintf(out, "%s: %s\n", label_at(finding, "kind").text, label_at(finding, "message").text);
		if (*text_at(finding, "remedy") &&
		    !text_is(item_at(result, "findings", i + 1), "remedy", text_at(finding, "remedy")))
			fprintf(out, "    %s\n", label_at(finding, "remedy").text);
	}
	if (count > MOST_FINDINGS)
		fprintf(out, "and %zu more, which --json lists\n", count - MOST_FINDINGS);
}

static struct shown show_share(double share)
{
	return shown_of("%.1f%%", 100 * share);
}

/* In a large job, those that a finding names and then the first. */
static void print_ranks(FILE *out, const json_t *result)
{
	static const struct column columns[] = {
		{ "rank", 4, "rank", show_whole },
		{ "host", LEFT, "host" },
		{ "posted", 10, "operations", show_whole },
		{ "bytes", 9, "bytes", show_amount },
		{ "mean", 8, "completion_ns.mean", show_ns },
		{ "failed", 6, "failed", show_whole },
		{ "outstanding", 4, "outstanding", show_whole },
		{ "in calls", 4, "share", show_share },
		{ "in empty polls", 4, "empty_share", show_share },
		{ "status", RIGHT },
		{ 0 },
	};
	struct table table = { NULL, columns };
	json_auto_t *named = json_object();
	size_t ranks = count_at(result, "ends"), shown = 0;

	for_each_at(finding, result, "findings")
		for_each_at(rank, finding, "ranks")
			if (json_object_size(named) < MOST_RANKS)
				json_object_set_new(named, show_whole(json_number_value(rank)).text,
						    json_true());
	size_t spare = MOST_RANKS - json_object_size(named);

	for_each_row(row, result) {
		bool is_named = json_object_get(named, show_whole(number_at(row, "rank")).text);

		if (!text_is(row, "kind", "rank") || (!is_named && !spare))
			continue;
		spare -= !is_named;
		shown++;
		table_add(&table, row,
			  CELLS(flag_at(row, "running") ? "running"
							: show_at(row, "exit_status", show_whole).text));
	}
	table_print(out, &table, &plain_markup);
	if (shown < ranks)
		fprintf(out, "and %zu more ranks\n", ranks - shown);
}

void text_job(FILE *out, const json_t *result)
{
	const json_t *run = json_object_get(result, "trace");

	fprintf(out, "rdmameter trace of %zu of %.0f ranks, over %s\n", count_at(result, "ends"),
		number_at(run, "ranks"), show_ns(number_at(run, "seconds") * 1e9).text);
	print_findings(out, result);
	print_ranks(out, result);
}

static void print_figures(FILE *out, const struct traffic_grid *grid)
{
	fputs("\nbytes posted", out);
	for (size_t to = 0; to < grid->side; to++)
		fprintf(out, " %10s", FORMAT("to %zu", to));
	for (size_t from = 0; from < grid->side; from++) {
		fprintf(out, "\nfrom %-7zu", from);
		for (size_t to = 0; to < grid->side; to++)
			fprintf(out, " %10s",
				grid->bytes[from][to] ? show_amount(grid->bytes[from][to]).text : "-");
	}
	fputc('\n', out);
}

/* Each shade is half of the one before. */
static void print_shades(FILE *out, const struct traffic_grid *grid)
{
	static const char shades[] = "@#*+=-:.";

	fprintf(out,
		"\nBytes posted, from the rank of each line to that of each column, %zu rank(s) in each.\n",
		grid->ranks_in_bin);
	fprintf(out, "@ is up to %s, and each of %s is half of the one before.\n",
		show_amount(grid->most).text, shades + 1);
	for (size_t from = 0; from < grid->side; from++) {
		fprintf(out, "%6zu |", from * grid->ranks_in_bin);
		for (size_t to = 0; to < grid->side; to++) {
			double bytes = grid->bytes[from][to];

			fputc(bytes ? shades[(size_t)fmin(log2(grid->most / bytes), sizeof shades - 2)] : ' ',
			      out);
		}
		fputs("|\n", out);
	}
}

void text_job_traffic(FILE *out, const json_t *result)
{
	struct traffic_grid *grid = traffic_grid_new(result);

	if (grid->most && grid->side <= MOST_FIGURES)
		print_figures(out, grid);
	else if (grid->most)
		print_shades(out, grid);
	if (grid->unplaced)
		fprintf(out, "%s went to peers whose rank is not known.\n", show_amount(grid->unplaced).text);
	free(grid);
}
