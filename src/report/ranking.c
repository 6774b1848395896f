/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranks hosts, and names those that stand out. */
#include "report/ranking.h"

#include "report/links.h"
#include "report/noise.h"
#include "report/rows.h"
#include "report/table.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A host stands out if it is worse than the median by both this share and so many deviations. */
#define LEAST_PERCENT 10.0
#define LEAST_DEVIATIONS 3.0

enum { FEWEST_HOSTS = 3, NAME_PARTS = 4 };

struct entry {
	const char *host;
	const json_t *rows;
	double value;
	double badness; /* on a ratio scale; infinite if there is no figure */
};

static const char *name_part(const json_t *result, int part)
{
	return text_at(json_array_get(json_object_get(result, "ends"), part / 2),
		       part % 2 ? "device" : "host");
}

/* Names a result by what sets it apart: its host, or its peer, or the device of either. */
static struct label name_of(const json_t *result, const bool *varies)
{
	struct label name = { "" };

	for (int end = END_NEAR; end <= END_FAR; end++) {
		const char *host = name_part(result, 2 * end);
		bool is_loopback = end == END_FAR && *name.text && strcmp(host, name_part(result, 0)) == 0;

		if ((!varies[2 * end] && !varies[2 * end + 1]) || is_loopback)
			continue;
		text_append(name.text, sizeof name.text, "%s%s", *name.text ? " to " : "", host);
		if (varies[2 * end + 1] && *name_part(result, 2 * end + 1))
			text_append(name.text, sizeof name.text, " %s", name_part(result, 2 * end + 1));
	}
	TEXT_COPY(name.text, name.text);
	return name;
}

/* A run that failed early knows no device, which does not make the devices differ. */
static bool part_varies(const json_t *results, int part)
{
	const char *first = "";
	json_t *result;
	size_t i;

	json_array_foreach(results, i, result) {
		const char *text = name_part(result, part);

		if (*first && *text && strcmp(first, text) != 0)
			return true;
		first = *first ? first : text;
	}
	return false;
}

static json_t *member(json_t *object, const char *key, json_t *(*make)(void))
{
	if (!json_object_get(object, key))
		json_object_set_new(object, key, make());
	return json_object_get(object, key);
}

/* A new object that has, for each row, an object with the repeats of each host. */
static json_t *gather(const json_t *results, json_t *outliers)
{
	json_t *by_row = json_object(), *result, *rows;
	bool varies[NAME_PARTS];
	const char *key;
	size_t i;

	for (int part = 0; part < NAME_PARTS; part++)
		varies[part] = part_varies(results, part);
	json_array_foreach(results, i, result) {
		if (strcmp(text_at(result, "command"), "cluster") == 0)
			continue;
		struct label host = name_of(result, varies);
		json_t *groups = rows_group(result);

		json_object_foreach(groups, key, rows)
			json_array_extend(member(member(by_row, key, json_object), host.text, json_array),
					  rows);
		if (!json_object_size(groups))
			json_array_append_new(
				outliers,
				json_sprintf("%s measured nothing: %s", host.text,
					     label_at(json_object_get(result, "error"), "message").text));
		json_decref(groups);
	}
	return by_row;
}

static int worst_first(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->badness != b->badness)
		return a->badness < b->badness ? 1 : -1;
	return strverscmp(a->host, b->host);
}

static const char *remark_on(const struct entry *entry, bool far_out)
{
	json_t *row;
	size_t i;

	json_array_foreach(entry->rows, i, row)
		if (row_has_status(row, "failed") || row_has_status(row, "unsupported"))
			return text_at(row, "status");
	json_array_foreach(entry->rows, i, row) {
		if (row_is_cut_short(row))
			return "cut short";
		if (far_out && flag_at(row, "starved"))
			return "starved, so not judged";
	}
	return far_out ? "stands out" : "";
}

/* @entries are the worst first. The last @measured of them have a figure. */
static void add_table(struct ranking *ranking, const struct figure *figure, const struct entry *entries,
		      size_t count, double *scratch)
{
	struct label name = row_name(json_array_get(entries->rows, 0), NAME_WHOLE);
	size_t measured = 0;
	char title[1100];

	for (size_t i = 0; i < count; i++)
		if (entries[i].value > 0)
			scratch[measured++] = entries[i].badness;
	double middle = median_of_values(scratch, measured), deviation = robust_deviation(scratch, measured);
	double median = exp(figure->higher_is_better ? -middle : middle);

	snprintf(title, sizeof title, "Hosts by %s of %s, the worst first", figure->title, name.text);
	json_t *table = table_add(ranking->tables, title);

	table_heading(table, "host|>figure|>from the median||");
	for (const struct entry *e = entries; e < entries + count; e++) {
		double percent = 100 * (e->value / median - 1);
		const char *remark = remark_on(e, e->badness - middle > LEAST_DEVIATIONS * deviation &&
							  fabs(percent) > LEAST_PERCENT);

		table_line(table);
		table_cell(table, "%s", e->host);
		table_cell(table, "%s", figure_show(figure, e->value).text);
		table_cell(table, isnan(percent) ? "-" : "%+.1f%%", percent);
		table_cell(table, "%s", remark);
		if (*remark)
			json_array_append_new(ranking->outliers,
					      json_sprintf("%s: %s, with %s %s where the median is %s (%s)",
							   e->host, remark, figure->title,
							   figure_show(figure, e->value).text,
							   figure_show(figure, median).text, name.text));
	}
}

static void rank(struct ranking *ranking, json_t *hosts, const struct figure *figure)
{
	struct entry *entries = calloc(json_object_size(hosts), sizeof *entries);
	double *scratch = calloc(json_object_size(hosts), sizeof *scratch);
	size_t count = 0, measured = 0;
	const char *host;
	json_t *rows;

	json_object_foreach(entries &&scratch ? hosts : NULL, host, rows) {
		double value = rows_figure(rows, figure),
		       badness = figure->higher_is_better ? -log(value) : log(value);

		entries[count++] = (struct entry){ host, rows, value, isnan(value) ? INFINITY : badness };
		measured += value > 0;
	}
	if (measured) {
		qsort(entries, count, sizeof *entries, worst_first);
		add_table(ranking, figure, entries, count, scratch);
	}
	free(scratch);
	free(entries);
}

struct ranking ranking_of(const json_t *results)
{
	struct ranking ranking = { json_array(), json_array() };

	if (json_array_size(results) < FEWEST_HOSTS)
		return ranking;
	json_t *by_row = gather(results, ranking.outliers), *hosts;
	const char *key;

	json_object_foreach(by_row, key, hosts)
		for_each_figure(each)
			if (each->is_main && json_object_size(hosts) >= FEWEST_HOSTS)
				rank(&ranking, hosts, each);
	if (!json_array_size(ranking.tables))
		json_array_clear(ranking.outliers);
	json_decref(by_row);
	return ranking;
}

void ranking_free(struct ranking *ranking)
{
	json_decref(ranking->tables);
	json_decref(ranking->outliers);
}

void ranking_print(FILE *out, const json_t *results)
{
	struct ranking ranking = ranking_of(results);
	json_t *each;
	size_t i;

	if (json_array_size(ranking.tables) && !json_array_size(ranking.outliers))
		fputs("No host stands out.\n", out);
	json_array_foreach(ranking.outliers, i, each)
		fprintf(out, "%s\n", json_string_value(each));
	json_array_foreach(ranking.tables, i, each) {
		fprintf(out, "\n%s:\n", text_at(each, "title"));
		table_print(out, each);
	}
	if (json_array_size(ranking.tables))
		fputc('\n', out);
	ranking_free(&ranking);
}
