/* SPDX-License-Identifier: BSD-2-Clause */
/* What sets one end of a cluster apart from the others on its rail. */
#include "cluster/host_diff.h"

#include "result/result.h"
#include "util/text.h"

/* A suspect is tested more often than others, so its counters must be far above theirs to mean anything. */
enum { COUNTER_FACTOR = 10 };

static const struct compared_fact {
	const char *key, *name, *unit;
} facts[] = {
	{ "line_gbps", "link rate", " Gb/s" },
	{ "mtu", "MTU", "" },
	{ "firmware", "firmware", "" },
	{ "link", "link layer", "" },
	{ "device", "device", "" },
	{ "numa_node", "NUMA node", "" },
	{ "kernel", "kernel", "" },
	{ "processor", "CPU", "" },
	{ "library", "library", "" },
};

struct rail_ends {
	const json_t *ends, *faulty;
	size_t first, count;
};

/* NULL for the faulty end, and for an end of which nothing was learnt. */
static const json_t *other_at(const struct rail_ends *others, size_t index)
{
	const json_t *end = json_array_get(others->ends, others->first + index);

	return end != others->faulty && json_object_get(end, "transport") ? end : NULL;
}

/* The value that more than half of the others have, found by Boyer and Moore's vote; or NULL. */
static const json_t *usual_value(const struct rail_ends *others, const char *key)
{
	const json_t *leader = NULL;
	size_t margin = 0, votes = 0, voters = 0;

	for (size_t i = 0; i < others->count; i++) {
		const json_t *value = json_object_get(other_at(others, i), key);

		if (value && !margin)
			leader = value;
		if (value)
			margin = json_equal(value, leader) ? margin + 1 : margin - 1;
	}
	for (size_t i = 0; i < others->count; i++) {
		voters += other_at(others, i) != NULL;
		votes += json_equal(json_object_get(other_at(others, i), key), leader);
	}
	return 2 * votes > voters ? leader : NULL;
}

static const char *show_value(char *text, size_t room, const json_t *value, const char *unit)
{
	if (json_is_number(value))
		return text_format(text, room, "%g%s", json_number_value(value), unit);
	return json_string_value(value) ?: "unknown";
}

static void compare_fact(json_t *list, const struct rail_ends *others, const struct compared_fact *fact)
{
	const json_t *own = json_object_get(others->faulty, fact->key),
		     *usual = usual_value(others, fact->key);
	char own_text[64], usual_text[64];

	if (own && usual && !json_equal(own, usual) && json_object_get(others->faulty, "transport"))
		json_array_append_new(
			list, text_to_json(FORMAT(
				      "%s's %s is %s, and most have %s", text_at(others->faulty, "host"),
				      fact->name, show_value(own_text, sizeof own_text, own, fact->unit),
				      show_value(usual_text, sizeof usual_text, usual, fact->unit))));
}

static void compare_counter(json_t *list, const struct rail_ends *others, const char *name, double own)
{
	size_t far_below = 0, voters = 0;

	for (size_t i = 0; i < others->count; i++) {
		const json_t *end = other_at(others, i);

		voters += end != NULL;
		far_below += end && number_at(json_object_get(end, "counters"), name) * COUNTER_FACTOR < own;
	}

	if (2 * far_below > voters)
		json_array_append_new(
			list,
			text_to_json(FORMAT("%s's counter %s rose by %.0f, over ten times as much as most",
					    text_at(others->faulty, "host"), name, own)));
}

void host_diff_list(json_t *list, const json_t *ends, size_t first, size_t count, size_t which)
{
	struct rail_ends others = { ends, json_array_get(ends, first + which), first, count };
	const char *name;
	json_t *sum;

	for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
		compare_fact(list, &others, &facts[i]);
	json_object_foreach(json_object_get(others.faulty, "counters"), name, sum)
		compare_counter(list, &others, name, json_number_value(sum));
}
