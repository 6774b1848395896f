/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters by name, and one end's usage as JSON. */
#include "result/usage.h"

#include "util/json.h"

#include <string.h>

static const struct field fields[] = {
	FIELD(struct usage, user_seconds, .rounded = true),
	FIELD(struct usage, system_seconds, .rounded = true),
	FIELD(struct usage, memory_node),
	FIELD(struct usage, never_waited),
	FIELD(struct usage, off_cpu_seconds, .rounded = true),
	{ 0 },
};

/* Drivers name their counters as they like, so each kind is known by parts of names. The first match wins. */
const struct counter_kind counter_kinds[] = {
	{ "link_errors",
	  "the link had errors",
	  "check the cable, the transceivers and the switch's port",
	  { "symbol_error", "link_downed", "link_error_recovery", "link_integrity_errors", "port_rcv_errors",
	    "port_xmit_discards", "buffer_overrun_errors" } },
	{ "receiver_not_ready",
	  "messages found no receive posted",
	  "raise --recv-depth, or use --credits",
	  { "rnr", "out_of_buffer" },
	  true },
	{ "retransmitting",
	  "the link was retransmitting",
	  "look for drops and errors on the switch ports along the path",
	  { "retrans", "retry", "seq_err", "out_of_seq", "duplicate", "dup_req", "ack_timeout" },
	  true },
	{ "congested",
	  "the path was congested",
	  "look for other traffic, or an oversubscribed link",
	  { "cnp", "ecn" } },
	{ "paused",
	  "pause frames held the link back",
	  "look for a slow receiver, or other traffic in this priority",
	  { "pause", "xoff", "pfc" } },
	{ 0 },
};

const struct counter_kind *counter_kind_of(const char *counter)
{
	for (const struct counter_kind *kind = counter_kinds; kind->code; kind++)
		for (const char *const *part = kind->parts; *part; part++)
			if (strcasestr(counter, *part))
				return kind;
	return NULL;
}

uint64_t usage_count_retries(const struct usage *usage)
{
	uint64_t sum = 0;
	const char *name;
	json_t *rise;

	json_object_foreach(usage->counters, name, rise)
		if (counter_kind_of(name) && counter_kind_of(name)->is_retry && !strcasestr(name, "bytes"))
			sum += json_integer_value(rise);
	return sum;
}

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
