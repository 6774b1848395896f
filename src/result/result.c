/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds the result document. */
#include "result/result.h"

#include "config/settings.h"
#include "util/text.h"

#include <string.h>
#include <time.h>

enum { MAX_FACTS = 64 };

static const struct {
	const char *key;
	double fraction;
} quantiles[] = {
	{ "min", 0 },	    { "p50", 0.5 },	  { "p90", 0.9 }, { "p99", 0.99 },
	{ "p99_9", 0.999 }, { "p99_99", 0.9999 }, { "max", 1 },
};

json_t *result_new(const char *command, char *const *argv)
{
	json_t *line = json_array();
	time_t now = time(NULL);
	char started[32];

	strftime(started, sizeof started, "%FT%TZ", gmtime_r(&now, &(struct tm){ 0 }));
	for (; *argv; argv++)
		json_array_append_new(line, **argv ? text_to_json(*argv) : json_string(""));
	return json_pack("{si s{ss ss} ss so ss s[] s[] s[] s[] sn}", "schema", RESULT_SCHEMA, "tool", "name",
			 "rdmameter", "version", RDMAMETER_VERSION, "command", command, "command_line", line,
			 "started", started, "ends", "results", "findings", "warnings", "error");
}

void result_warn(json_t *result, const struct error *warning)
{
	json_t *warnings = json_object_get(result, "warnings"), *old;
	size_t i;

	json_array_foreach(warnings, i, old)
		if (error_is(warning, text_at(old, "code")) &&
		    strcmp(warning->message, text_at(old, "message")) == 0)
			return;
	json_array_append_new(warnings, error_to_json(warning));
}

void result_not_judged(json_t *result, const struct error *what)
{
	if (!json_object_get(result, "not_judged"))
		json_object_set_new(result, "not_judged", json_array());
	json_array_append_new(json_object_get(result, "not_judged"), error_to_json(what));
}

json_t *row_new(const char *test, json_t *params, uint64_t repeat)
{
	return json_pack("{ss so sI ss}", "test", test, "params", params, "repeat", (json_int_t)repeat,
			 "status", "ok");
}

void row_spoil(json_t *row, const struct error *why)
{
	bool own_status = error_is(why, "unsupported") || error_is(why, "interrupted");

	json_object_set_new(row, "status", json_string(own_status ? why->code : "failed"));
	json_object_set_new(row, "reason", text_to_json(why->message));
}

bool row_has_status(const json_t *row, const char *status)
{
	return strcmp(text_at(row, "status"), status) == 0;
}

double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

json_t *latency_to_json(const struct rdmm_hist *hist, double unit_ns)
{
	uint64_t value, count;
	size_t cursor = 0;

	if (!hist->count)
		return NULL;
	json_t *latency = json_pack("{sI}", "count", (json_int_t)hist->count), *buckets = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(quantiles); i++)
		json_object_set_new(
			latency, quantiles[i].key,
			figure((double)rdmm_hist_quantile(hist, quantiles[i].fraction) * unit_ns));
	json_object_set_new(latency, "mean", figure(rdmm_hist_mean(hist) * unit_ns));
	json_object_set_new(latency, "stdev", figure(rdmm_hist_stdev(hist) * unit_ns));
	while ((count = rdmm_hist_next(hist, &cursor, &value)))
		json_array_append_new(buckets,
				      json_pack("[oI]", figure((double)value * unit_ns), (json_int_t)count));
	json_object_set_new(latency, "buckets", buckets);
	return latency;
}

static bool copy_number(json_t *to, const json_t *from, const char *key)
{
	json_t *number = json_object_get(from, key);

	return json_is_number(number) && json_object_set(to, key, number) == 0;
}

json_t *latency_from_peer(const json_t *json)
{
	json_t *latency = json_object(), *buckets = json_array(), *bucket;
	bool complete = copy_number(latency, json, "count");
	json_int_t count;
	double value;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(quantiles); i++)
		complete &= copy_number(latency, json, quantiles[i].key);
	complete &= copy_number(latency, json, "mean") && copy_number(latency, json, "stdev");
	json_array_foreach(json_object_get(json, "buckets"), i, bucket)
		if (json_unpack(bucket, "[FI]", &value, &count) == 0)
			json_array_append_new(buckets, json_pack("[fI]", value, count));
	json_object_set_new(latency, "buckets", buckets);
	if (complete)
		return latency;
	json_decref(latency);
	return NULL;
}

static json_t *scalars_of(json_t *json)
{
	json_t *copy = json_object(), *value;
	const char *key;

	json_object_foreach(json, key, value) {
		char name[48], text[256];

		if (json_object_size(copy) == MAX_FACTS)
			break;
		if (json_is_string(value))
			json_object_set_new(copy, TEXT_COPY(name, key),
					    json_string(TEXT_COPY(text, json_string_value(value))));
		else if (!json_is_object(value) && !json_is_array(value))
			json_object_set(copy, TEXT_COPY(name, key), value);
	}
	return copy;
}

json_t *facts_from_peer(json_t *json)
{
	json_t *copy = scalars_of(json), *value;
	const char *key;
	char name[48];

	json_object_foreach(json, key, value)
		if (json_is_object(value) && json_object_size(copy) < MAX_FACTS)
			json_object_set_new(copy, TEXT_COPY(name, key), scalars_of(value));
	return copy;
}

json_t *clock_to_json(const struct rdmm_clock *clock)
{
	uint64_t cost, step;

	rdmm_clock_probe(clock, &cost, &step);
	double tick_ns = rdmm_clock_tick_ns(clock);

	return json_pack("{ss so so so}", "source", clock_names[clock->source], "rate_hz",
			 figure(1e9 / tick_ns), "resolution_ns", figure((double)step * tick_ns), "cost_ns",
			 figure((double)cost * tick_ns));
}

int result_check_something_ran(const json_t *result, struct error *err)
{
	json_t *rows = json_object_get(result, "results"), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (!row_has_status(row, "unsupported"))
			return 0;
	return fail(err, "unsupported", NULL, "nothing could be measured: %s",
		    text_at(json_array_get(rows, 0), "reason"));
}
