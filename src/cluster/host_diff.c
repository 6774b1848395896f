/* SPDX-License-Identifier: BSD-2-Clause */
/* What sets one end of a cluster apart from the others on its rail. */
#include "cluster/host_diff.h"

#include "result/result.h"
#include "util/text.h"

#include <stdio.h>

/* A suspect is tested more often than others, so its counters must be far above theirs to mean anything. */
enum { COUNTER_FACTOR = 10 };

static const struct fact {
	const char *key, *name, *unit;
} facts[] = {
	{ "line_gbps", "link rate", " Gb/s" },
	{ "mtu", "MTU", "" },
	{ "firmware", "firmware", "" },
	{ "link", "link layer", "" },
	{ "device", "device", "" },
	{ "numa_node", "NUMA node", "" },
	{ "kernel", "kernel", "" },
	{ "processor", "processor", "" },
	{ "library", "library", "" },
};

struct others {
	const json_t *ends, *culprit;
	size_t first, count;
};

/* NULL for the culprit, and for an end of which nothing was learnt. */
static const json_t *other_at(const struct others *others, size_t index)
{
	const json_t *end = json_array_get(others->ends, others->first + index);

	return end != others->culprit && json_object_get(end, "transport") ? end : NULL;
}

/* The value that more than half of the others have, found by Boyer and Moore's vote; or NULL. */
static const json_t *usual_value(const struct others *others, const char *key)
{
	const json_t *leader = NULL;
	size_t lead = 0, votes = 0, voters = 0;

	for (size_t i = 0; i < others->count; i++) {
		const json_t *value = json_object_get(other_at(others, i), key);

		if (value && !lead)
			leader = value;
		if (value)
			lead = json_equal(value, leader) ? lead + 1 : lead - 1;
	}
	for (size_t i = 0; i < others->count; i++) {
		voters += other_at(others, i) != NULL;
		votes += json_equal(json_object_get(other_at(others, i), key), leader);
	}
	return 2 * votes > voters ? leader : NULL;
}

static void append_value(char *text, size_t room, const json_t *value, const char *unit)
{
	if (json_is_number(value))
		text_append(text, room, "%g%s", json_number_value(value), unit);
	else
		text_append(text, room, "%s", json_string_value(value) ?: "unknown");
}

static void compare_fact(json_t *list, const struct others *others, const struct fact *fact)
{
	const json_t *own = json_object_get(others->culprit, fact->key),
		     *usual = usual_value(others, fact->key);
	char text[700] = "";

	if (!own || !usual || json_equal(own, usual) || !json_object_get(others->culprit, "transport"))
		return;
	text_append(text, sizeof text, "%s's %s is ", text_at(others->culprit, "host"), fact->name);
	append_value(text, sizeof text, own, fact->unit);
	text_append(text, sizeof text, ", and most have ");
	append_value(text, sizeof text, usual, fact->unit);
	json_array_append_new(list, text_to_json(text));
}

static void compare_counter(json_t *list, const struct others *others, const char *name, double own)
{
	size_t far_below = 0, voters = 0;
	char text[300];

	for (size_t i = 0; i < others->count; i++) {
		const json_t *end = other_at(others, i);

		voters += end != NULL;
		far_below += end && number_at(json_object_get(end, "counters"), name) * COUNTER_FACTOR < own;
	}
	snprintf(text, sizeof text, "%s's counter %s rose by %.0f, over ten times as much as most",
		 text_at(others->culprit, "host"), name, own);
	if (2 * far_below > voters)
		json_array_append_new(list, text_to_json(text));
}

void host_diff_list(json_t *list, const json_t *ends, size_t first, size_t count, size_t which)
{
	struct others others = { ends, json_array_get(ends, first + which), first, count };
	const char *name;
	json_t *sum;

	for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
		compare_fact(list, &others, &facts[i]);
	json_object_foreach(json_object_get(others.culprit, "counters"), name, sum)
		compare_counter(list, &others, name, json_number_value(sum));
}
