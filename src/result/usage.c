/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters by name, and one end's usage as JSON. */
#include "result/usage.h"

#include "util/json.h"

static const struct field fields[] = {
	FIELD(struct usage, user_seconds, .rounded = true),
	FIELD(struct usage, system_seconds, .rounded = true),
	FIELD(struct usage, memory_node),
	FIELD(struct usage, never_waited),
	FIELD(struct usage, off_cpu_seconds, .rounded = true),
	{ 0 },
};

void counters_add(json_t *counters, const char *name, uint64_t value)
{
	char key[64];

	TEXT_COPY(key, name);
	json_object_set_new(counters, key, json_integer((json_int_t)(value + integer_at(counters, key))));
}

json_t *counters_merge(json_t *sum, json_t *counters)
{
	const char *name;
	json_t *value;

	if (counters && !sum)
		sum = json_object();
	json_object_foreach(counters, name, value)
		counters_add(sum, name, json_integer_value(value));
	return sum;
}

json_t *usage_to_json(const struct usage *usage)
{
	if (!usage->measured)
		return NULL;
	return fields_to_json(json_pack("{sO?}", "counters", usage->counters), fields, usage);
}

void usage_from_json(struct usage *usage, json_t *json)
{
	json_t *counters = json_object_get(json, "counters"), *value;
	const char *name;

	*usage = (struct usage){ .measured = json_is_object(json),
				 .counters = json_is_object(counters) ? json_object() : NULL };
	fields_from_json(usage, fields, json);
	json_object_foreach(counters, name, value)
		if (json_integer_value(value) > 0)
			counters_add(usage->counters, name, json_integer_value(value));
}
