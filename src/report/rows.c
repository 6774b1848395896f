/* SPDX-License-Identifier: BSD-2-Clause */
/* What a row is, what it is called, and what its repeats say. */
#include "report/rows.h"

#include "util/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool row_is_cut_short(const json_t *row)
{
	return flag_at(row, "cut_short") || (row_has_status(row, "interrupted") && !flag_at(row, "last"));
}

bool row_is_whole(const json_t *row)
{
	return !row_is_cut_short(row) && !row_has_status(row, "failed") &&
	       !row_has_status(row, "unsupported");
}

const json_t *rows_find(const json_t *rows, bool (*is)(const json_t *row))
{
	for_each_json(row, rows)
		if (is(row))
			return row;
	return NULL;
}

const char *rows_marks(const json_t *rows)
{
	if (find_flag(rows, "starved"))
		return find_flag(rows, "cut_short") ? "cut short, starved" : "starved";
	return find_flag(rows, "cut_short") ? "cut short" : "";
}

struct label row_name(const json_t *row, unsigned without)
{
	json_auto_t *params = sorted_copy(json_object_get(row, "params"));
	struct label name = { "" };

	label_join(&name, " ", without & WITHOUT_TEST ? "" : text_at(row, "test"));
	label_join(&name, " ", without & WITHOUT_STEP ? "" : text_at(row, "step"));
	label_join(&name, " ", text_at(row, "op"));
	if (!(without & WITHOUT_SIZE) && json_is_number(json_object_get(row, "size_bytes")))
		label_join(&name, " ", show_bytes((uint64_t)number_at(row, "size_bytes")).text);
	if (without & WITHOUT_RATE)
		json_object_del(params, "rate");
	if (json_object_del(params, "load") == 0 || *text_at(row, "load"))
		label_join(&name, " ", *text_at(row, "load") ? text_at(row, "load") : "loaded");
	for_each_member(key, value, params) {
		bool accepting = strcmp(key, "end") == 0 && json_integer_value(value) == END_FAR;

		label_join(&name, " ", accepting ? "accepting" : key);
		if (!accepting && !json_is_true(value))
			label_add(&name, "=%s", value_label(value).text);
	}
	return name;
}

struct label row_size_name(const json_t *row, const json_t *class, int op_columns)
{
	uint64_t below = (uint64_t)number_at(class, "below_bytes");

	return label_of("%-*.20s %s to <%s", op_columns, text_at(row, "op"),
			show_bytes(below > 2 ? below / 2 : 0).text, show_bytes(below).text);
}

const char *row_check_verdict(const json_t *row)
{
	if (flag_at(row, "not_checked"))
		return "not checked";
	if (flag_at(row, "left_out"))
		return "left out";
	if (!json_object_get(row, "passed"))
		return "-";
	return flag_at(row, "passed") ? "ok" : "BAD";
}

json_t *row_identity(const json_t *row)
{
	static const char *const keys[] = { "test", "op", "step", "size_bytes" };
	json_t *identity = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!json_is_null(json_object_get(row, keys[i])))
			json_object_set(identity, keys[i], json_object_get(row, keys[i]));
	json_object_set_new(identity, "params", sorted_copy(json_object_get(row, "params")));
	return identity;
}

json_t *rows_group(const json_t *result)
{
	json_t *groups = json_object();

	for_each_row(row, result) {
		json_auto_t *identity = row_identity(row);
		char *key = json_dumps(identity, JSON_COMPACT | JSON_SORT_KEYS);

		append_at(groups, key, json_incref(row));
		free(key);
	}
	return groups;
}

json_t *rows_common_settings(const json_t *result)
{
	json_t *common = NULL;

	for_each_row(row, result) {
		const json_t *settings = json_object_get(row, "settings");
		json_t *value;
		const char *key;
		void *next;

		if (!settings)
			continue;
		common = common ?: sorted_copy(settings);
		json_object_foreach_safe(common, next, key, value)
			if (!json_equal(value, json_object_get(settings, key)))
				json_object_del(common, key);
	}
	return common;
}

size_t rows_collect(double *values, const json_t *rows, const struct figure *figure,
		    bool (*counts)(const json_t *row))
{
	size_t count = 0;

	for_each_json(row, rows)
		if (!isnan(figure_in(figure, row)) && (!counts || counts(row)))
			values[count++] = figure_in(figure, row);
	return count;
}

struct estimate rows_estimate(const json_t *rows, const struct figure *figure)
{
	struct estimate e = { .value = NAN, .least = NAN, .most = NAN };
	double *values = new_array(json_array_size(rows), double), sum = 0;

	e.count = rows_collect(values, rows, figure, figure_is(figure, "failed") ? NULL : row_is_whole);
	if (!e.count)
		e.count = rows_collect(values, rows, figure, row_is_cut_short);
	size_t cut = e.count / 5;

	sort_values(values, e.count);
	for (size_t i = cut; i < e.count - cut; i++)
		sum += values[i];
	if (e.count)
		e = (struct estimate){ e.count, sum / (double)(e.count - 2 * cut), values[0],
				       values[e.count - 1] };
	free(values);
	return e;
}

double rows_figure(const json_t *rows, const struct figure *figure)
{
	static const char *const greatest[] = { "max",	  "longest_stall",  "lost",
						"failed", "backward_steps", NULL };
	struct estimate e = rows_estimate(rows, figure);

	if (figure_is(figure, "min"))
		return e.least;
	return text_find(greatest, figure->name) >= 0 ? e.most : e.value;
}
