/* SPDX-License-Identifier: BSD-2-Clause */
/* Naming rows, gathering their repeats, and what the repeats say. */
#include "report/rows.h"

#include "model/result.h"
#include "model/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

/*
 * A trimmed mean, with Yuen's estimate of its variance: each value that was left out counts as the nearest
 * that was kept. So one disturbed repeat in five neither hides a change nor makes one.
 */
static void summarise(struct estimate *e, const double *sorted)
{
	size_t cut = e->count / 5, last = e->count - 1 - cut;
	double sum = 0, squares = 0;

	e->least = sorted[0];
	e->most = sorted[e->count - 1];
	e->kept = e->count - 2 * cut;
	for (size_t i = cut; i <= last; i++)
		sum += sorted[i];
	e->value = sum / (double)e->kept;
	double centre = (sum + (double)cut * (sorted[cut] + sorted[last])) / (double)e->count;

	for (size_t i = 0; i < e->count; i++)
		squares += pow(sorted[clamp(i, cut, last)] - centre, 2);
	if (e->kept > 1)
		e->spread = squares / (double)(e->kept - 1);
}

struct estimate rows_estimate(const json_t *rows, const struct figure *figure)
{
	struct estimate e = { .value = NAN, .least = NAN, .most = NAN, .spread = NAN };
	double *values = calloc(json_array_size(rows) + 1, sizeof *values);
	bool counts_failures = strcmp(figure->name, "failed") == 0;
	json_t *row;
	size_t i;

	if (!values)
		return e;
	json_array_foreach(rows, i, row)
		if (!isnan(figure_in(figure, row)) && (counts_failures || !row_has_status(row, "failed")))
			values[e.count++] = figure_in(figure, row);
	sort_values(values, e.count);
	if (e.count)
		summarise(&e, values);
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
