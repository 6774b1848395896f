/* SPDX-License-Identifier: BSD-2-Clause */
/* The result of cluster as text: a line for each matrix, heat maps, and the findings. */
#include "report/cluster_notes.h"
#include "report/links.h"
#include "report/outcome.h"
#include "report/rows.h"
#include "report/table.h"
#include "report/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum { MAP_MOST_HOSTS = 64, MAP_MOST_WIDE_HOSTS = 32, MAP_NAME_COLUMNS = 24, MOST_FINDINGS = 100 };

/* clang-format off */
static const struct column columns[] = {
	{ "rail", 4 },
	{ "test", -4, "step" },
	{ "op", -9, "op" },
	{ "size", 8, "size_bytes", show_size },
	{ "links", 8, "links", show_count },
	{ "median", 12 },
	{ "best", 12 },
	{ "worst", 12 },
	{ "slow", 6 },
	{ "failed", 6 },
	{ 0 },
};
/* clang-format on */

static double median_in(const json_t *row)
{
	return json_number_value(figure_json(links_figure(row), row));
}

static struct shown show_link(const json_t *row, double value)
{
	return figure_show(links_figure(row), value > 0 ? value : NAN);
}

static void cluster_heading(FILE *out, const json_t *result)
{
	const json_t *pattern = value_at(item_at(result, "results", 0), "params.pattern"), *known = NULL;
	size_t hosts = 0;

	for_each_at(end, result, "ends") {
		hosts += !number_at(end, "rail");
		if (!known && json_object_get(end, "transport"))
			known = end;
	}
	fprintf(out, "%s%zu hosts", text_not_rdma(known), hosts);
	if (hosts && count_at(result, "ends") > hosts)
		fprintf(out, " on %zu rails", count_at(result, "ends") / hosts);
	fprintf(out, ", pattern %s", pattern ? value_label(pattern).text : "pairs");
	if (known)
		fprintf(out, ", over %s", label_at(known, *text_at(known, "link") ? "link" : "device").text);
	if (number_at(known, "line_gbps"))
		fprintf(out, " at %g Gb/s", number_at(known, "line_gbps"));
	fputs("\n\n", out);
	table_print_heading(out, columns);
}

static void cluster_row(FILE *out, const json_t *result, const json_t *row)
{
	(void)result;
	if (!links_figure(row))
		return;
	table_print_row(out, columns, row,
			CELLS(show_whole(param_at(row, "rail")).text, show_link(row, median_in(row)).text,
			      show_link(row, number_at(row, "best")).text,
			      show_link(row, number_at(row, "worst")).text,
			      show_whole(number_at(row, "slow")).text,
			      show_whole(number_at(row, "failed")).text));
	if (number_at(row, "host_gbps"))
		fprintf(out, "  %s into each host", show_bit_rate(number_at(row, "host_gbps")).text);
	text_row_end(out, row);
}

static char shade(const json_t *row, const struct link_index *index, size_t from, size_t to)
{
	const struct matrix_link *link = links_find(index, from, to), *back = links_find(index, to, from);
	double threshold = number_at(row, "threshold_percent");

	/* The way back of a link that failed is not tried, and the pair must not look cut one way only. */
	if (!link)
		return back && isnan(back->value) ? 'X' : ' ';
	if (isnan(link->value))
		return 'X';
	double worse = 100 * (link->value / links_standard(row) - 1) *
		       (links_figure(row)->higher_is_better ? -1 : 1);

	if (worse <= threshold / 2)
		return '.';
	if (link->starved)
		return '?';
	return worse > threshold ? '#' : 'o';
}

static void print_map(FILE *out, const json_t *result, const json_t *row)
{
	size_t hosts = links_places(row);
	int names = 0, width = hosts <= MAP_MOST_WIDE_HOSTS ? 2 : 1;
	struct link_index index = links_index(row);

	for (size_t i = 0; i < hosts; i++)
		names = MAX(names, MIN((int)strlen(links_host(result, row, i)), MAP_NAME_COLUMNS));
	fprintf(out, "\n%s %s %s", label_at(row, "step").text, label_at(row, "op").text,
		show_at(row, "size_bytes", show_size).text);
	if (count_at(result, "ends") > hosts)
		fprintf(out, " on rail %.0f", param_at(row, "rail"));
	fprintf(out,
		", from each row to each column (. healthy, o over %g%% worse, # over %g%%, X failed%s)\n%*s",
		number_at(row, "threshold_percent") / 2, number_at(row, "threshold_percent"),
		links_starved(row) ? ", ? starved" : "", names + 4, "");
	for (size_t to = 0; to < hosts; to++)
		fprintf(out, "%*zu", width, (to + 1) % 10);
	for (size_t from = 0; from < hosts; from++) {
		struct label line =
			label_of("%2zu %-*.*s ", from + 1, names, names, links_host(result, row, from));

		for (size_t to = 0; to < hosts; to++)
			label_add(&line, "%*c", width, shade(row, &index, from, to));
		text_strip(line.text, ""); /* only its end: the start stays where it is */
		fprintf(out, "\n%s", line.text);
	}
	fputc('\n', out);
	free(index.links);
}

static size_t print_findings(FILE *out, const json_t *result)
{
	size_t count = 0;

	for_each_at(finding, result, "findings") {
		if (text_is(finding, "kind", "threshold") || count++ >= MOST_FINDINGS)
			continue;
		fprintf(out, "%s\n", label_at(finding, "message").text);
		for_each_at(difference, finding, "differences")
			fprintf(out, "    %s\n", value_label(difference).text);
		fprintf(out, "    %s\n", label_at(finding, "remedy").text);
	}
	if (count > MOST_FINDINGS)
		fprintf(out, "And %zu more, which the JSON document has.\n", count - MOST_FINDINGS);
	return count;
}

/* The list is for pasting, so it is never cut short. */
static void print_drain(FILE *out, const char *hosts)
{
	fputs("Hosts to drain: ", out);
	for (const char *at = hosts; *at; at++)
		fputc(isgraph((unsigned char)*at) ? *at : '?', out);
	fputc('\n', out);
}

static void cluster_closing(FILE *out, const json_t *result)
{
	double cleared = 0, untested = 0;

	for_each_row(row, result) {
		/* The first matrix is always drawn, and the others if they have something to show. */
		if (links_figure(row) && median_in(row) && links_places(row) <= MAP_MOST_HOSTS &&
		    (!index_of(row) || number_at(row, "slow") || number_at(row, "failed")))
			print_map(out, result, row);
		cleared += number_at(row, "cleared");
		untested += number_at(row, "untested");
	}
	fputc('\n', out);
	if (cleared)
		fprintf(out, "Links that were bad at first, and healthy when tested again alone: %.0f.\n",
			cleared);
	json_auto_t *notes = cluster_notes(result);

	for_each_json(note, notes)
		fprintf(out, "%s\n", value_label(note).text);
	size_t findings = print_findings(out, result);

	if (*text_at(result, "drain"))
		print_drain(out, text_at(result, "drain"));
	if (findings)
		return;
	if (untested || count_at(result, "not_judged") || result_has_error(result))
		fputs("Nothing is blamed, but the test is not complete.\n", out);
	else
		fputs("No host or link stands out.\n", out);
}

const struct view cluster_view = { cluster_heading, cluster_row, cluster_closing };
