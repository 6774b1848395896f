/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranks hosts, and names those that stand out. */
#include "report/ranking.h"

#include "report/noise.h"
#include "report/rows.h"
#include "util/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A host stands out if it is worse than the median by both this share and so many deviations. */
#define LEAST_PERCENT 10.0
#define LEAST_DEVIATIONS 3.0

enum { FEWEST_HOSTS = 3, NAME_PARTS = 4 };

struct ranked_host {
	const char *host;
	const json_t *rows;
	double value;
	double badness; /* on a ratio scale; infinite if there is no figure */
};

struct ranker {
	FILE *out;
	const struct markup *markup;
	json_t *outliers;
};

static const struct column columns[] = {
	{ "host", LEFT }, { "figure", RIGHT }, { "from the median", RIGHT }, { "", LEFT }, { 0 }
};

static const char *name_part(const json_t *result, int part)
{
	return text_at(item_at(result, "ends", part / 2), part % 2 ? "device" : "host");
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
		label_join(&name, " to ", host);
		if (varies[2 * end + 1])
			label_join(&name, " ", name_part(result, 2 * end + 1));
	}
	return name;
}

/* A run that failed early knows no device, which does not make the devices differ. */
static bool part_varies(const json_t *results, int part)
{
	const char *first = "";

	for_each_json(result, results) {
		const char *text = name_part(result, part);

		if (*first && *text && strcmp(first, text) != 0)
			return true;
		first = *first ? first : text;
	}
	return false;
}

/* A new object that has, for each row, an object with the repeats of each host. */
static json_t *gather(const json_t *results, json_t *outliers)
{
	json_t *by_row = json_object();
	bool varies[NAME_PARTS];

	for (int part = 0; part < NAME_PARTS; part++)
		varies[part] = part_varies(results, part);
	for_each_json(result, results) {
		if (text_is(result, "command", "cluster"))
			continue;
		struct label host = name_of(result, varies);
		json_auto_t *groups = rows_group(result);

		for_each_member(key, rows, groups)
			json_array_extend(
				member_at(member_at(by_row, key, json_object), host.text, json_array), rows);
		if (!json_object_size(groups))
			json_array_append_new(
				outliers,
				sentence("%s measured nothing: %s", host.text,
					 label_at(json_object_get(result, "error"), "message").text));
	}
	return by_row;
}

static int worst_first(const void *left, const void *right)
{
	const struct ranked_host *a = left, *b = right;

	if (a->badness != b->badness)
		return a->badness < b->badness ? 1 : -1;
	return strverscmp(a->host, b->host);
}

static const char *remark_on(const struct ranked_host *entry, bool far_out)
{
	if (find_text(entry->rows, "status", "failed"))
		return "failed";
	if (find_text(entry->rows, "status", "unsupported"))
		return "unsupported";
	if (rows_find(entry->rows, row_is_cut_short))
		return "cut short";
	if (!far_out)
		return "";
	return find_flag(entry->rows, "starved") ? "starved, so not judged" : "stands out";
}

/* @entries are the worst first. @scratch has the badness of the @measured ones that have a figure. */
static void print_table(const struct ranker *r, const struct figure *figure,
			const struct ranked_host *entries, size_t count, double *scratch, size_t measured)
{
	struct label name = row_name(json_array_get(entries->rows, 0), NAME_WHOLE);
	struct label title = label_of("Hosts by %s of %s, the worst first", figure->title, name.text);
	struct table table = { title.text, columns };
	double middle = median_of_values(scratch, measured), deviation = robust_deviation(scratch, measured);
	double median = exp(figure->higher_is_better ? -middle : middle);

	for (const struct ranked_host *e = entries; e < entries + count; e++) {
		double percent = 100 * (e->value / median - 1);
		const char *remark = remark_on(e, e->badness - middle > LEAST_DEVIATIONS * deviation &&
							  fabs(percent) > LEAST_PERCENT);

		table_add(&table, NULL,
			  CELLS(e->host, figure_show(figure, e->value).text,
				label_of(isnan(percent) ? "-" : "%+.1f%%", percent).text, remark));
		if (*remark)
			json_array_append_new(r->outliers,
					      sentence("%s: %s, with %s %s where the median is %s (%s)",
						       e->host, remark, figure->title,
						       figure_show(figure, e->value).text,
						       figure_show(figure, median).text, name.text));
	}
	table_print(r->out, &table, r->markup);
}

static void rank(const struct ranker *r, json_t *hosts, const struct figure *figure)
{
	struct ranked_host *entries = new_array(json_object_size(hosts), struct ranked_host);
	double *scratch = new_array(json_object_size(hosts), double);
	size_t count = 0, measured = 0;

	for_each_member(host, rows, hosts) {
		double value = rows_figure(rows, figure),
		       badness = figure->higher_is_better ? -log(value) : log(value);

		entries[count++] =
			(struct ranked_host){ host, rows, value, isnan(value) ? INFINITY : badness };
		if (value > 0)
			scratch[measured++] = badness;
	}
	if (measured) {
		qsort(entries, count, sizeof *entries, worst_first);
		print_table(r, figure, entries, count, scratch, measured);
	}
	free(scratch);
	free(entries);
}

struct ranking ranking_of(const json_t *results, const struct markup *markup)
{
	struct ranking ranking = { .outliers = json_array() };

	if (json_array_size(results) < FEWEST_HOSTS)
		return ranking;
	struct ranker ranker = { memory_or_exit(open_memstream(&ranking.tables, &ranking.length)), markup,
				 ranking.outliers };
	json_auto_t *by_row = gather(results, ranking.outliers);

	for_each_member(key, hosts, by_row)
		for_each_figure(each)
			if (each->is_main && json_object_size(hosts) >= FEWEST_HOSTS)
				rank(&ranker, hosts, each);
	fclose(ranker.out);
	if (!ranking.length)
		json_array_clear(ranking.outliers);
	return ranking;
}

void ranking_free(struct ranking *ranking)
{
	free(ranking->tables);
	json_decref(ranking->outliers);
}

void ranking_print(FILE *out, const json_t *results)
{
	struct ranking ranking = ranking_of(results, &plain_markup);

	for_each_json(each, ranking.outliers)
		fprintf(out, "%s\n", json_string_value(each));
	if (ranking.length)
		fprintf(out, "%s%s\n", json_array_size(ranking.outliers) ? "" : "No host stands out.\n",
			ranking.tables);
	ranking_free(&ranking);
}
