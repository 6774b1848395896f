/* SPDX-License-Identifier: BSD-2-Clause */
/* The result of cluster as text. */
#include "report/cluster.h"

#include "result/matrix.h"
#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <string.h>

enum { MAP_MOST_HOSTS = 64, MAP_MOST_WIDE_HOSTS = 32, MAP_NAME_COLUMNS = 24, MOST_FINDINGS = 100 };

static bool is_matrix(const json_t *row)
{
	return json_is_object(json_object_get(row, "matrix"));
}

static bool is_latency(const json_t *row)
{
	return strcmp(text_at(row, "step"), "lat") == 0;
}

static double median_in(const json_t *row)
{
	return is_latency(row) ? number_at(json_object_get(row, "latency_ns"), "p50")
			       : number_at(row, "gbps");
}

static struct shown show_figure(const json_t *row, double value)
{
	return value <= 0 ? (struct shown){ "-" } : is_latency(row) ? show_ns(value) : show_bit_rate(value);
}

static struct label host_at(const json_t *result, const json_t *row, size_t index)
{
	const json_t *ends = json_object_get(json_object_get(row, "matrix"), "ends");

	return label_at(json_array_get(json_object_get(result, "ends"),
				       (size_t)json_integer_value(json_array_get(ends, index))),
			"host");
}

static void heading(FILE *out, const json_t *result)
{
	const json_t *ends = json_object_get(result, "ends"), *known = NULL;
	const char *pattern = text_at(
		json_object_get(json_array_get(json_object_get(result, "results"), 0), "params"), "pattern");
	size_t hosts = 0, i;
	char shown[32];
	json_t *end;

	json_array_foreach(ends, i, end) {
		hosts += !number_at(end, "rail");
		known = known ?: json_object_get(end, "transport") ? end : NULL;
	}
	if (json_is_false(json_object_get(known, "rdma")))
		fputs("This is not RDMA hardware: ", out);
	fprintf(out, "%zu hosts", hosts);
	if (hosts && json_array_size(ends) > hosts)
		fprintf(out, " on %zu rails", json_array_size(ends) / hosts);
	fprintf(out, ", pattern %s", TEXT_COPY(shown, *pattern ? pattern : "pairs"));
	if (known)
		fprintf(out, ", over %s", label_at(known, *text_at(known, "link") ? "link" : "device").text);
	if (number_at(known, "line_gbps"))
		fprintf(out, " at %g Gb/s", number_at(known, "line_gbps"));
	fprintf(out, "\n\nrail test %-9s %8s %8s %12s %12s %12s %6s %6s\n", "op", "size", "links", "median",
		"best", "worst", "slow", "failed");
}

static void print_row(FILE *out, const json_t *result, const json_t *row)
{
	(void)result;
	if (!is_matrix(row))
		return;
	fprintf(out, "%4.0f %-4.4s ", number_at(json_object_get(row, "params"), "rail"),
		label_at(row, "step").text);
	text_row_name(out, row);
	fprintf(out, " %8s %12s %12s %12s %6.0f %6.0f", show_count(number_at(row, "links")).text,
		show_figure(row, median_in(row)).text, show_figure(row, number_at(row, "best")).text,
		show_figure(row, number_at(row, "worst")).text, number_at(row, "slow"),
		number_at(row, "failed"));
	if (number_at(row, "host_gbps"))
		fprintf(out, "  %s into each host", show_bit_rate(number_at(row, "host_gbps")).text);
	text_row_end(out, row);
}

static const json_t *starved_links(const json_t *row)
{
	return json_object_get(json_object_get(row, "matrix"), "starved");
}

static bool was_starved(const json_t *row, uint32_t from, uint32_t to)
{
	json_t *link;
	size_t i;

	json_array_foreach(starved_links(row), i, link)
		if (json_integer_value(json_array_get(link, 0)) == from &&
		    json_integer_value(json_array_get(link, 1)) == to)
			return true;
	return false;
}

static char shade(const json_t *row, const struct matrix *matrix, uint32_t from, uint32_t to)
{
	float cell = *matrix_cell(matrix, from, to);
	double worse = 100 * (cell / median_in(row) - 1) * (is_latency(row) ? 1 : -1),
	       threshold = number_at(row, "threshold_percent");

	/* The way back of a link that failed is not tried, and the pair must not look cut one way only. */
	if (cell == CELL_UNTRIED)
		cell = MIN(*matrix_cell(matrix, to, from), CELL_UNTRIED);
	if (cell <= 0)
		return cell == CELL_FAILED ? 'X' : ' ';
	if (worse <= threshold / 2)
		return '.';
	if (was_starved(row, from, to))
		return '?';
	return worse > threshold ? '#' : 'o';
}

static void print_map(FILE *out, const json_t *result, const json_t *row, const struct matrix *matrix)
{
	int names = 0, width = matrix->size <= MAP_MOST_WIDE_HOSTS ? 2 : 1;

	for (uint32_t i = 0; i < matrix->size; i++)
		names = MAX(names, MIN((int)strlen(host_at(result, row, i).text), MAP_NAME_COLUMNS));
	fprintf(out, "\n%s %s %s", label_at(row, "step").text, label_at(row, "op").text,
		show_bytes((uint64_t)number_at(row, "size_bytes")).text);
	if (json_array_size(json_object_get(result, "ends")) > matrix->size)
		fprintf(out, " on rail %.0f", number_at(json_object_get(row, "params"), "rail"));
	fprintf(out,
		", from each row to each column (. sound, o over %g%% worse, # over %g%%, X failed%s)\n%*s",
		number_at(row, "threshold_percent") / 2, number_at(row, "threshold_percent"),
		starved_links(row) ? ", ? starved" : "", names + 4, "");
	for (uint32_t to = 0; to < matrix->size; to++)
		fprintf(out, "%*u", width, (to + 1) % 10);
	for (uint32_t from = 0; from < matrix->size; from++) {
		char line[2 * MAP_MOST_HOSTS + 1] = "";
		int length = 0;

		for (uint32_t to = 0; to < matrix->size; to++)
			text_append(line, sizeof line, "%*c", width, shade(row, matrix, from, to));
		for (length = (int)strlen(line); length && line[length - 1] == ' '; length--)
			continue;
		fprintf(out, "\n%2u %-*.*s %.*s", from + 1, names, names, host_at(result, row, from).text,
			length, line);
	}
	fputc('\n', out);
}

/* The first matrix is always drawn, and the others if they have something to show. */
static void print_maps(FILE *out, const json_t *result)
{
	struct matrix matrix;
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		const json_t *json = json_object_get(row, "matrix");

		if (!median_in(row) || !is_matrix(row) ||
		    json_array_size(json_object_get(json, "ends")) > MAP_MOST_HOSTS ||
		    (i && !number_at(row, "slow") && !number_at(row, "failed")))
			continue;
		if (matrix_from_json(&matrix, json, &(struct error){ 0 }) == 0)
			print_map(out, result, row, &matrix);
		matrix_close(&matrix);
	}
}

static size_t print_findings(FILE *out, const json_t *result)
{
	static const char *const kinds[] = { "slow", "slow_pair", "unreachable", NULL };
	json_t *finding, *difference;
	size_t count = 0, i, j;
	char text[700];

	json_array_foreach(json_object_get(result, "findings"), i, finding) {
		if (text_find(kinds, text_at(finding, "kind")) < 0 || count++ >= MOST_FINDINGS)
			continue;
		fprintf(out, "%s\n", label_at(finding, "message").text);
		json_array_foreach(json_object_get(finding, "differences"), j, difference)
			fprintf(out, "    %s\n", TEXT_COPY(text, json_string_value(difference) ?: ""));
		fprintf(out, "    %s\n", label_at(finding, "remedy").text);
	}
	if (count > MOST_FINDINGS)
		fprintf(out, "And %zu more, which the JSON document has.\n", count - MOST_FINDINGS);
	return count;
}

static void closing(FILE *out, const json_t *result)
{
	double cleared = 0, untested = 0;
	json_t *row;
	size_t i;

	print_maps(out, result);
	fputc('\n', out);
	json_array_foreach(json_object_get(result, "results"), i, row) {
		cleared += number_at(row, "cleared");
		untested += number_at(row, "untested");
	}
	if (cleared)
		fprintf(out, "Links that were bad at first, and sound when tested again alone: %.0f.\n",
			cleared);
	if (!print_findings(out, result))
		fputs(untested || json_array_size(json_object_get(result, "not_judged")) ||
				      json_is_object(json_object_get(result, "error"))
			      ? "Nothing is blamed, but the test is not complete.\n"
			      : "No host or link stands out.\n",
		      out);
}

const struct view cluster_view = { heading, print_row, closing };
