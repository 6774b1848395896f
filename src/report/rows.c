/* SPDX-License-Identifier: BSD-2-Clause */
/* Naming rows, gathering their repeats, and what the repeats say. */
#include "report/rows.h"

#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool flag_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

bool row_is_cut_short(const json_t *row)
{
	return flag_at(row, "cut_short") || (row_has_status(row, "interrupted") && !flag_at(row, "last"));
}

bool row_is_whole(const json_t *row)
{
	return !row_is_cut_short(row) && !row_has_status(row, "failed") &&
	       !row_has_status(row, "unsupported");
}

const char *rows_marks(const json_t *rows)
{
	static const char *const marks[] = { "", "cut short", "starved", "cut short, starved" };
	bool cut_short = false, starved = false;
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		cut_short |= flag_at(row, "cut_short");
		starved |= flag_at(row, "starved");
	}
	return marks[cut_short + 2 * starved];
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *sorted_copy(const json_t *object)
{
	const char **keys = calloc(json_object_size(object) + 1, sizeof *keys), *key;
	json_t *copy = json_object(), *value;
	size_t count = 0;

	if (!keys)
		return copy;
	json_object_foreach((json_t *)object, key, value)
		keys[count++] = key;
	qsort(keys, count, sizeof *keys, compare_keys);
	for (size_t i = 0; i < count; i++)
		json_object_set(copy, keys[i], json_object_get(object, keys[i]));
	free(keys);
	return copy;
}

static void append_value(struct label *label, const json_t *value)
{
	const size_t flags = JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS | RESULT_JSON_FLAGS;

	if (json_is_string(value)) {
		text_append(label->text, sizeof label->text, "%s", json_string_value(value));
	} else if (json_is_real(value)) {
		text_append(label->text, sizeof label->text, "%.15g", json_real_value(value));
	} else if (value && !json_is_null(value)) {
		char *text = json_dumps(value, flags);

		text_append(label->text, sizeof label->text, "%s", text ?: "");
		free(text);
	}
}

struct label value_label(const json_t *value)
{
	json_t *members = json_is_object(value) ? sorted_copy(value) : NULL, *member;
	struct label label = { "" };
	const char *key;

	if (!members)
		append_value(&label, value);
	json_object_foreach(members, key, member) {
		text_append(label.text, sizeof label.text, "%s%s=", *label.text ? " " : "", key);
		append_value(&label, member);
	}
	json_decref(members);
	TEXT_COPY(label.text, label.text);
	return label;
}

struct label list_label(const json_t *list, const char *between)
{
	struct label label = { "" };
	json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		text_append(label.text, sizeof label.text, "%s", i ? between : "");
		append_value(&label, item);
	}
	TEXT_COPY(label.text, label.text);
	return label;
}

static void append_word(struct label *label, const char *word)
{
	text_append(label->text, sizeof label->text, "%s%s", *label->text && *word ? " " : "", word);
}

struct label result_path(const json_t *result)
{
	struct label path = { "" };

	for (size_t i = END_NEAR; i <= END_FAR; i++) {
		const json_t *end = json_array_get(json_object_get(result, "ends"), i);

		append_word(&path, end && i == END_FAR ? "to" : "");
		append_word(&path, text_at(end, "host"));
		append_word(&path, text_at(end, "device"));
	}
	TEXT_COPY(path.text, path.text);
	return path;
}

struct label row_name(const json_t *row, unsigned without)
{
	json_t *params = sorted_copy(json_object_get(row, "params")), *value;
	struct label name = { "" };
	const char *key;

	append_word(&name, without & WITHOUT_TEST ? "" : text_at(row, "test"));
	append_word(&name, without & WITHOUT_STEP ? "" : text_at(row, "step"));
	append_word(&name, text_at(row, "op"));
	if (!(without & WITHOUT_SIZE) && json_is_number(json_object_get(row, "size_bytes")))
		append_word(&name, show_bytes((uint64_t)number_at(row, "size_bytes")).text);
	if (without & WITHOUT_RATE)
		json_object_del(params, "rate");
	if (json_object_del(params, "load") == 0 || *text_at(row, "load"))
		append_word(&name, *text_at(row, "load") ? text_at(row, "load") : "loaded");
	json_object_foreach(params, key, value) {
		bool accepting = strcmp(key, "end") == 0 && json_integer_value(value) == END_FAR;

		append_word(&name, accepting ? "accepting" : key);
		if (!accepting && !json_is_true(value))
			text_append(name.text, sizeof name.text, "=%s", value_label(value).text);
	}
	json_decref(params);
	TEXT_COPY(name.text, name.text);
	return name;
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
	json_t *groups = json_object(), *row;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		json_t *identity = row_identity(row);
		char *key = json_dumps(identity, JSON_COMPACT | JSON_SORT_KEYS);

		if (!json_object_get(groups, key))
			json_object_set_new(groups, key, json_array());
		json_array_append(json_object_get(groups, key), row);
		json_decref(identity);
		free(key);
	}
	return groups;
}

static int compare_values(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void sort_values(double *values, size_t count)
{
	qsort(values, count, sizeof *values, compare_values);
}

double median_of_values(double *values, size_t count)
{
	sort_values(values, count);
	return count ? (values[count / 2] + values[(count - 1) / 2]) / 2 : NAN;
}

static size_t collect(double *values, const json_t *rows, const struct figure *figure,
		      bool (*counts)(const json_t *row))
{
	bool counts_failures = strcmp(figure->name, "failed") == 0;
	size_t count = 0, i;
	json_t *row;

	json_array_foreach(rows, i, row)
		if (!isnan(figure_in(figure, row)) && (counts_failures || counts(row)))
			values[count++] = figure_in(figure, row);
	return count;
}

struct estimate rows_estimate(const json_t *rows, const struct figure *figure)
{
	struct estimate e = { .value = NAN, .least = NAN, .most = NAN };
	double *values = calloc(json_array_size(rows) + 1, sizeof *values), sum = 0;

	if (!values)
		return e;
	e.count = collect(values, rows, figure, row_is_whole)
			  ?: collect(values, rows, figure, row_is_cut_short);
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

	return strcmp(figure->name, "min") == 0		? e.least
	       : text_find(greatest, figure->name) >= 0 ? e.most
							: e.value;
}
