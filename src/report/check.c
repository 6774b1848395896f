/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks a document from a file, so that a damaged value is refused and not taken for zero. */
#include "report/figures.h"
#include "report/read.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

#define LARGEST 1e19 /* above any count, and still a uint64_t */

enum type { TEXT, AMOUNT, OBJECT, LIST, FLAG };

/* A key that may be null or absent, unless it is @needed. A list of them ends with an empty one. */
struct rule {
	const char *key;
	enum type type;
	const struct rule *inside; /* for the object, or for each in the list */
	bool needed;
};

/* clang-format off */
static const struct rule anything[] = { { 0 } };
static const struct rule end_rules[] = { { "host", TEXT }, { "device", TEXT }, { "line_gbps", AMOUNT }, { 0 } };
static const struct rule size_rules[] = { { "below_bytes", AMOUNT }, { "count", AMOUNT }, { "bytes", AMOUNT }, { 0 } };
static const struct rule latency_rules[] = { { "count", AMOUNT }, { "buckets", LIST }, { 0 } };
static const struct rule interval_rules[] = {
	{ "start_seconds", AMOUNT }, { "seconds", AMOUNT }, { "latency_ns", OBJECT, latency_rules }, { 0 },
};
static const struct rule matrix_rules[] = {
	{ "figure", TEXT, .needed = true }, { "ends", LIST, .needed = true }, { "values", LIST },
	{ "links", LIST }, { "failed", LIST }, { "starved", LIST }, { 0 },
};
static const struct rule row_rules[] = {
	{ "test", TEXT, .needed = true }, { "status", TEXT }, { "op", TEXT }, { "step", TEXT },
	{ "size_bytes", AMOUNT }, { "params", OBJECT }, { "settings", OBJECT }, { "seconds", AMOUNT },
	{ "starved", FLAG }, { "cut_short", FLAG }, { "last", FLAG },
	{ "best", AMOUNT }, { "worst", AMOUNT }, { "threshold_percent", AMOUNT },
	{ "line_share", AMOUNT }, { "offered_per_second", AMOUNT }, { "latency_ns", OBJECT, latency_rules },
	{ "intervals", LIST, interval_rules }, { "sizes", LIST, size_rules }, { "matrix", OBJECT, matrix_rules }, { 0 },
};
static const struct rule document_rules[] = {
	{ "schema", AMOUNT, .needed = true }, { "command", TEXT }, { "ends", LIST, end_rules, true },
	{ "results", LIST, row_rules, true }, { "findings", LIST, anything }, { "warnings", LIST, anything },
	{ "expectations", LIST, anything }, { "not_judged", LIST, anything }, { "error", OBJECT },
	{ "partial", FLAG }, { "rows_only", FLAG }, { 0 },
};
/* clang-format on */

/* Where the check has got to, written as jq would find it. */
struct place {
	const char *name;
	char path[160];
	size_t ends;
	struct error *err;
};

static int refuse(const struct place *at, const char *key, const char *why)
{
	return fail(at->err, "usage", NULL, "%.300s: %s.%s %s", at->name, at->path, key, why);
}

static bool is_amount(const json_t *value)
{
	return json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= LARGEST;
}

static bool is_index(const json_t *value, size_t count)
{
	return json_is_integer(value) && (uint64_t)json_integer_value(value) < count;
}

static int check_value(const struct place *at, const json_t *object, const struct rule *rule)
{
	static const char *const complaints[] = { "is not text", "is not a number from 0 to 1e19",
						  "is not an object", "is not a list",
						  "is not true or false" };
	const json_t *value = json_object_get(object, rule->key);
	const bool is[] = { json_is_string(value), is_amount(value), json_is_object(value),
			    json_is_array(value), json_is_boolean(value) };

	if (!value || json_is_null(value))
		return rule->needed ? refuse(at, rule->key, "is missing") : 0;
	return is[rule->type] ? 0 : refuse(at, rule->key, complaints[rule->type]);
}

static int refuse_item(const struct place *at, const char *list, size_t index, const char *why)
{
	char key[64];

	snprintf(key, sizeof key, "%s[%zu]", list, index);
	return refuse(at, key, why);
}

static bool is_hop(const json_t *link, size_t side)
{
	return is_index(json_array_get(link, 0), side) && is_index(json_array_get(link, 1), side);
}

static int check_matrix(const struct place *at, const json_t *matrix)
{
	const json_t *values = json_object_get(matrix, "values");
	size_t side = json_array_size(json_object_get(matrix, "ends")), i, j;
	json_t *item, *cell;

	json_array_foreach(json_object_get(matrix, "ends"), i, item)
		if (!is_index(item, at->ends))
			return refuse_item(at, "ends", i, "is not one of the result's ends");
	if (!json_is_array(json_object_get(matrix, "links")) && !json_is_array(values))
		return refuse(at, "values", "is missing");
	if (json_is_array(values) && json_array_size(values) != side)
		return refuse(at, "values", "does not have a list for each end");
	json_array_foreach(values, i, item) {
		if (json_array_size(item) != side)
			return refuse_item(at, "values", i, "does not have a value for each end");
		json_array_foreach(item, j, cell)
			if (!json_is_null(cell) && !is_amount(cell))
				return refuse_item(at, "values", i,
						   "holds what is neither a figure nor null");
	}
	json_array_foreach(json_object_get(matrix, "links"), i, item)
		if (!is_hop(item, side) || !is_amount(json_array_get(item, 2)))
			return refuse_item(at, "links", i, "is not two places in the matrix and a figure");
	json_array_foreach(json_object_get(matrix, "failed"), i, item)
		if (!is_hop(item, side))
			return refuse_item(at, "failed", i, "is not two places in the matrix");
	json_array_foreach(json_object_get(matrix, "starved"), i, item)
		if (!is_hop(item, side))
			return refuse_item(at, "starved", i, "is not two places in the matrix");
	return 0;
}

/* What a rule cannot say. */
static int check_more(const struct place *at, const json_t *object, const struct rule *rules)
{
	json_t *bucket;
	size_t i;

	if (rules == matrix_rules)
		return check_matrix(at, object);
	if (rules == row_rules && *text_at(object, "status") && !row_has_status(object, "ok") &&
	    !row_has_status(object, "interrupted") && !row_has_status(object, "unsupported") &&
	    !row_has_status(object, "failed"))
		return refuse(at, "status", "is not ok, interrupted, unsupported or failed");
	if (rules != row_rules && rules != interval_rules && rules != latency_rules)
		return 0;
	for_each_figure(each)
		if (each->in_latency == (rules == latency_rules) &&
		    check_value(at, object, &(struct rule){ each->key, AMOUNT }))
			return -1;
	json_array_foreach(json_object_get(object, "buckets"), i, bucket)
		if (!is_amount(json_array_get(bucket, 0)) || !is_amount(json_array_get(bucket, 1)))
			return refuse_item(at, "buckets", i, "is not a value and a count");
	return 0;
}

static int check_object(const struct place *at, const json_t *object, const struct rule *rules)
{
	for (const struct rule *rule = rules; rule->key; rule++) {
		const json_t *value = json_object_get(object, rule->key);
		struct place inner = *at;

		if (check_value(at, object, rule))
			return -1;
		snprintf(inner.path, sizeof inner.path, "%s.%s", at->path, rule->key);
		if (rule->inside && json_is_object(value) && check_object(&inner, value, rule->inside))
			return -1;
		for (size_t i = 0; rule->inside && i < json_array_size(value); i++) {
			snprintf(inner.path, sizeof inner.path, "%s.%s[%zu]", at->path, rule->key, i);
			if (!json_is_object(json_array_get(value, i)))
				return refuse_item(at, rule->key, i, "is not an object");
			if (check_object(&inner, json_array_get(value, i), rule->inside))
				return -1;
		}
	}
	return check_more(at, object, rules);
}

static bool is_whole_real(const json_t *value)
{
	return json_is_real(value) && fabs(json_real_value(value)) < 0x1p53 &&
	       json_real_value(value) == floor(json_real_value(value));
}

/* Programs that rewrite JSON turn 8 into 8.0, and back. */
static void normalise(json_t *json)
{
	const char *key;
	json_t *value;
	size_t i;

	json_array_foreach(json, i, value) {
		if (is_whole_real(value))
			json_array_set_new(json, i, json_integer((json_int_t)json_real_value(value)));
		else
			normalise(value);
	}
	json_object_foreach(json, key, value) {
		if (is_whole_real(value))
			json_object_set_new(json, key, json_integer((json_int_t)json_real_value(value)));
		else
			normalise(value);
	}
}

/* Null and absent mean the same, so that those who show a result need look for only one of them. */
static void settle(json_t *result)
{
	static const char *const lists[] = { "findings", "warnings" };
	json_t *row, *value;
	const char *key;
	void *next;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(lists); i++)
		if (!json_is_array(json_object_get(result, lists[i])))
			json_object_set_new(result, lists[i], json_array());
	if (!json_object_get(result, "error"))
		json_object_set_new(result, "error", json_null());
	json_array_foreach(json_object_get(result, "results"), i, row) {
		json_object_foreach_safe(row, next, key, value)
			if (json_is_null(value))
				json_object_del(row, key);
		if (!json_object_get(row, "status"))
			json_object_set_new(row, "status", json_string("ok"));
	}
}

int result_check(const char *name, json_t *result, struct error *err)
{
	struct place top = { name, "", json_array_size(json_object_get(result, "ends")), err };

	if (number_at(result, "schema") > RESULT_SCHEMA)
		return fail(err, "usage", "upgrade rdmameter",
			    "%.300s: .schema is %g, and this release reads format %d", name,
			    number_at(result, "schema"), RESULT_SCHEMA);
	if (strcmp(text_at(result, "command"), "compare") == 0)
		return refuse(&top, "command", "is compare: this is a comparison, not a result");
	normalise(result);
	if (check_object(&top, result, document_rules))
		return -1;
	settle(result);
	return 0;
}
