/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters by name, and one end's usage as JSON. */
#include "result/usage.h"

#include "util/text.h"

#include <string.h>

static const struct field fields[] = {
	FIELD(struct usage, user_seconds, .rounded = true),
	FIELD(struct usage, system_seconds, .rounded = true),
	FIELD(struct usage, memory_node),
	FIELD(struct usage, never_waited),
	FIELD(struct usage, off_cpu_seconds, .rounded = true),
	{ 0 },
};

void counters_add(struct counters *counters, const char *name, uint64_t value)
{
	struct port_counter added = { .value = value };

	TEXT_COPY(added.name, name);
	counters->readable = true;
	for (unsigned i = 0; i < counters->count; i++)
		if (strcmp(counters->item[i].name, added.name) == 0) {
			counters->item[i].value += value;
			return;
		}
	if (counters->count < MAX_PORT_COUNTERS)
		counters->item[counters->count++] = added;
}

json_t *usage_to_json(const struct usage *usage)
{
	if (!usage->measured)
		return NULL;
	json_t *counters = usage->counters.readable ? json_object() : json_null();

	for_each_counter(counter, &usage->counters)
		json_object_set_new(counters, counter->name, json_integer((json_int_t)counter->value));
	return fields_to_json(json_pack("{so}", "counters", counters), fields, usage);
}

void usage_from_json(struct usage *usage, json_t *json)
{
	json_t *counters = json_object_get(json, "counters"), *value;
	const char *name;

	*usage = (struct usage){ .measured = json_is_object(json),
				 .counters.readable = json_is_object(counters) };
	fields_from_json(usage, fields, json);
	json_object_foreach(counters, name, value)
		if (json_integer_value(value) > 0)
			counters_add(&usage->counters, name, json_integer_value(value));
}
