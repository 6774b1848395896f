/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks a document from a file, so that a damaged value is refused and not taken for zero. */
#include "report/read/check.h"

#include "report/figures.h"
#include "report/label.h"
#include "result/packed_matrix.h"

#include <math.h>

#define LARGEST 1e19 /* above any count, and still a uint64_t */

enum value_type { TEXT, AMOUNT, OBJECT, LIST, FLAG };

/* A key that may be null or absent, unless it is @needed. A list of them ends with an empty one. */
struct key_rule {
	const char *key;
	enum value_type type;
	const struct key_rule *inside; /* for the object, or for each in the list */
	bool needed;
};

/* clang-format off */
static const struct key_rule anything[] = { { 0 } };
static const struct key_rule end_rules[] = { { "host", TEXT }, { "device", TEXT }, { "line_gbps", AMOUNT }, { 0 } };
static const struct key_rule size_rules[] = { { "below_bytes", AMOUNT }, { "count", AMOUNT }, { "bytes", AMOUNT }, { 0 } };
static const struct key_rule latency_rules[] = { { "count", AMOUNT }, { "buckets", LIST }, { 0 } };
static const struct key_rule interval_rules[] = {
	{ "start_seconds", AMOUNT }, { "seconds", AMOUNT }, { "latency_ns", OBJECT, latency_rules }, { 0 },
};
static const struct key_rule adapter_rules[] = {
	{ "device", TEXT, .needed = true }, { "peer_device", TEXT }, { "line_share", AMOUNT }, { "starved", FLAG },
	{ "latency_ns", OBJECT, latency_rules }, { "counters", OBJECT }, { "peer_counters", OBJECT }, { 0 },
};
static const struct key_rule matrix_rules[] = {
	{ "figure", TEXT, .needed = true }, { "ends", LIST, .needed = true }, { "values", LIST },
	{ "links", LIST }, { "failed", LIST }, { "starved", LIST }, { "retested", LIST }, { "packed", OBJECT }, { 0 },
};
static const struct key_rule row_rules[] = {
	{ "test", TEXT, .needed = true }, { "status", TEXT }, { "op", TEXT }, { "step", TEXT },
	{ "size_bytes", AMOUNT }, { "params", OBJECT }, { "settings", OBJECT }, { "seconds", AMOUNT },
	{ "sweep", OBJECT }, { "tail", OBJECT }, { "adapters", LIST, adapter_rules },
	{ "starved", FLAG }, { "cut_short", FLAG }, { "last", FLAG },
	{ "standard", AMOUNT }, { "best", AMOUNT }, { "worst", AMOUNT }, { "threshold_percent", AMOUNT },
	{ "line_share", AMOUNT }, { "offered_per_second", AMOUNT }, { "latency_ns", OBJECT, latency_rules },
	{ "intervals", LIST, interval_rules }, { "sizes", LIST, size_rules }, { "matrix", OBJECT, matrix_rules }, { 0 },
};
static const struct key_rule document_rules[] = {
	{ "schema", AMOUNT, .needed = true }, { "command", TEXT }, { "ends", LIST, end_rules, true },
	{ "results", LIST, row_rules, true }, { "findings", LIST, anything }, { "warnings", LIST, anything },
	{ "expectations", LIST, anything }, { "not_judged", LIST, anything }, { "error", OBJECT },
	{ "partial", FLAG }, { "rows_only", FLAG }, { 0 },
};
/* clang-format on */

/* Where the check has got to, written as jq would find it. */
struct json_place {
	const char *name;
	struct label path;
	size_t ends;
	struct error *err;
};

static int refuse(const struct json_place *at, const char *key, const char *why)
{
	return fail(at->err, "usage", NULL, "%.300s: %s.%s %s", at->name, at->path.text, key, why);
}

static bool is_amount(const json_t *value)
{
	return json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= LARGEST;
}

static bool is_index(const json_t *value, size_t count)
{
	return json_is_integer(value) && (uint64_t)json_integer_value(value) < count;
}

static int check_value(const struct json_place *at, const json_t *object, const struct key_rule *rule)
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

static int refuse_item(const struct json_place *at, const char *list, size_t index, const char *why)
{
	return refuse(at, label_of("%s[%zu]", list, index).text, why);
}

static bool is_hop(const json_t *link, size_t side)
{
	return is_index(json_array_get(link, 0), side) && is_index(json_array_get(link, 1), side);
}

static int check_matrix(const struct json_place *at, const json_t *matrix)
{
	const json_t *values = json_object_get(matrix, "values"), *packed = json_object_get(matrix, "packed");
	size_t side = count_at(matrix, "ends");

	for_each_at(item, matrix, "ends")
		if (!is_index(item, at->ends))
			return refuse_item(at, "ends", index_of(item), "is not one of the result's ends");
	if (json_is_object(packed) && (json_is_array(values) || !packed_matrix_is_valid(packed, side)))
		return refuse(at, "packed",
			      "does not have one code for each link, and a level for each code");
	if (!json_is_array(json_object_get(matrix, "links")) && !json_is_array(values) &&
	    !json_is_object(packed))
		return refuse(at, "values", "is missing");
	if (json_is_array(values) && json_array_size(values) != side)
		return refuse(at, "values", "does not have a list for each end");
	for_each_json(item, values) {
		if (json_array_size(item) != side)
			return refuse_item(at, "values", index_of(item),
					   "does not have a value for each end");
		for_each_json(cell, item)
			if (!json_is_null(cell) && !is_amount(cell))
				return refuse_item(at, "values", index_of(item),
						   "holds what is neither a figure nor null");
	}
	for_each_at(item, matrix, "links")
		if (!is_hop(item, side) || !is_amount(json_array_get(item, 2)))
			return refuse_item(at, "links", index_of(item),
					   "is not two places in the matrix and a figure");
	for_each_at(item, matrix, "retested")
		if (!is_hop(item, side) || !is_amount(json_array_get(item, 2)))
			return refuse_item(at, "retested", index_of(item),
					   "is not two places in the matrix and a figure");
	for_each_at(item, matrix, "failed")
		if (!is_hop(item, side))
			return refuse_item(at, "failed", index_of(item), "is not two places in the matrix");
	for_each_at(item, matrix, "starved")
		if (!is_hop(item, side))
			return refuse_item(at, "starved", index_of(item), "is not two places in the matrix");
	return 0;
}

/* What a rule cannot say. */
static int check_more(const struct json_place *at, const json_t *object, const struct key_rule *rules)
{
	if (rules == matrix_rules)
		return check_matrix(at, object);
	if (rules == row_rules && *text_at(object, "status") && !row_has_status(object, "ok") &&
	    !row_has_status(object, "interrupted") && !row_has_status(object, "unsupported") &&
	    !row_has_status(object, "failed"))
		return refuse(at, "status", "is not ok, interrupted, unsupported or failed");
	if (rules != row_rules && rules != interval_rules && rules != adapter_rules && rules != latency_rules)
		return 0;
	for_each_figure(each)
		if (each->in_latency == (rules == latency_rules) &&
		    check_value(at, object, &(struct key_rule){ each->key, AMOUNT }))
			return -1;
	for_each_at(bucket, object, "buckets")
		if (!is_amount(json_array_get(bucket, 0)) || !is_amount(json_array_get(bucket, 1)))
			return refuse_item(at, "buckets", index_of(bucket), "is not a value and a count");
	return 0;
}

static int check_object(const struct json_place *at, const json_t *object, const struct key_rule *rules)
{
	for (const struct key_rule *rule = rules; rule->key; rule++) {
		const json_t *value = json_object_get(object, rule->key);
		struct json_place inner = *at;

		if (check_value(at, object, rule))
			return -1;
		if (!rule->inside)
			continue;
		inner.path = label_of("%s.%s", at->path.text, rule->key);
		if (json_is_object(value) && check_object(&inner, value, rule->inside))
			return -1;
		for (size_t i = 0; i < json_array_size(value); i++) {
			inner.path = label_of("%s.%s[%zu]", at->path.text, rule->key, i);
			if (!json_is_object(json_array_get(value, i)))
				return refuse_item(at, rule->key, i, "is not an object");
			if (check_object(&inner, json_array_get(value, i), rule->inside))
				return -1;
		}
	}
	return check_more(at, object, rules);
}

/* Programs that rewrite JSON turn 8 into 8.0, and back. Returns a new reference to what stands for @json. */
static json_t *normalise(json_t *json)
{
	double real = json_real_value(json);

	if (json_is_real(json) && fabs(real) < 0x1p53 && real == floor(real))
		return json_integer((json_int_t)real);
	for_each_json(value, json)
		json_array_set_new(json, index_of(value), normalise(value));
	for_each_member(key, value, json)
		json_object_set_new(json, key, normalise(value));
	return json_incref(json);
}

/* Null and absent mean the same, so that those who show a result need look for only one of them. */
static void fill_defaults(json_t *result)
{
	json_t *value;
	const char *key;
	void *next;

	member_at(result, "findings", json_array);
	member_at(result, "warnings", json_array);
	member_at(result, "error", json_null);
	for_each_row(row, result) {
		json_object_foreach_safe(row, next, key, value)
			if (json_is_null(value))
				json_object_del(row, key);
		if (!json_object_get(row, "status"))
			json_object_set_new(row, "status", json_string("ok"));
	}
}

int result_check(const char *name, json_t *result, struct error *err)
{
	struct json_place top = { name, { "" }, count_at(result, "ends"), err };

	if (number_at(result, "schema") > RESULT_SCHEMA)
		return fail(err, "usage", "upgrade rdmameter",
			    "%.300s: .schema is %g, and this release reads format %d", name,
			    number_at(result, "schema"), RESULT_SCHEMA);
	if (text_is(result, "command", "compare"))
		return refuse(&top, "command", "is compare: this is a comparison, not a result");
	json_decref(normalise(result));
	if (check_object(&top, result, document_rules))
		return -1;
	fill_defaults(result);
	return 0;
}

json_t *result_of_rows(const char *command)
{
	json_t *result = result_new(command, (char *[]){ NULL });

	json_object_del(result, "command_line");
	json_object_del(result, "started");
	return result;
}
