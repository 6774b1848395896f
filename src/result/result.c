/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds the result document. */
#include "result/result.h"

#include "config/settings.h"
#include "util/text.h"

#include <string.h>
#include <time.h>

enum { MAX_FACTS = 64 };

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

void result_add_finding(json_t *result, const struct error *what, json_t *details)
{
	json_t *finding = json_pack("{ss so so}", "kind", what->code, "message", text_to_json(what->message),
				    "remedy", text_to_json(what->remedy));

	json_object_update_new(finding, details);
	json_array_append_new(json_object_get(result, "findings"), finding);
}

json_t *row_new(const char *test, json_t *params, uint64_t repeat)
{
	return json_pack("{ss so sI ss}", "test", test, "params", params, "repeat", (json_int_t)repeat,
			 "status", "ok");
}

void row_set_error(json_t *row, const struct error *why)
{
	bool own_status = error_is(why, "unsupported") || error_is(why, "interrupted");

	object_add(row, "{ss so}", "status", own_status ? why->code : "failed", "reason",
		   text_to_json(why->message));
}

bool row_has_status(const json_t *row, const char *status)
{
	return strcmp(text_at(row, "status"), status) == 0;
}

double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

json_t *object_add(json_t *object, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	json_object_update_new(object, json_vpack_ex(NULL, 0, format, values));
	va_end(values);
	return object;
}

static json_t *copy_facts(json_t *json, bool with_objects)
{
	json_t *copy = json_object(), *value;
	const char *key;

	json_object_foreach(json, key, value) {
		char name[48], text[256];

		if (json_object_size(copy) == MAX_FACTS)
			break;
		TEXT_COPY(name, key);
		if (json_is_string(value))
			json_object_set_new(copy, name,
					    json_string(TEXT_COPY(text, json_string_value(value))));
		else if (json_is_object(value) && with_objects)
			json_object_set_new(copy, name, copy_facts(value, false));
		else if (!json_is_object(value) && !json_is_array(value))
			json_object_set(copy, name, value);
	}
	return copy;
}

json_t *facts_from_peer(json_t *json)
{
	return copy_facts(json, true);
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
