/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a result's ends in a topology. */
#include "fabric/join.h"

#include "fabric/route.h"
#include "util/fatal.h"
#include "util/json.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <string.h>

/* With or without 0x and colons. On InfiniBand, the low half of the first GID is the port's GUID too. */
static uint64_t guid_of(const json_t *end)
{
	const char *text = text_at(end, "port_guid");
	uint64_t guid = 0, gid[2];

	for (text += strncasecmp(text, "0x", 2) == 0 ? 2 : 0; *text; text++)
		if (isxdigit((unsigned char)*text))
			guid = guid << 4 | strtoull((char[]){ *text, 0 }, NULL, 16);
	if (!guid && strcasecmp(text_at(end, "link"), "InfiniBand") == 0 && !integer_at(end, "gid_index") &&
	    inet_pton(AF_INET6, text_at(end, "gid"), gid) == 1)
		return be64toh(gid[1]);
	return guid;
}

static bool names_device(const struct fabric_adapter *adapter, const json_t *end)
{
	static const char *const keys[] = { "device", "interface", "domain" };

	for (size_t i = 0; *adapter->device && i < ARRAY_SIZE(keys); i++)
		if (strcasecmp(device_name_of(adapter->device).text, text_at(end, keys[i])) == 0)
			return true;
	return false;
}

/* A host's only adapter needs no name, if the run has one rail or the topology has no rails. */
static uint32_t adapter_by_name(const struct fabric *f, const json_t *end)
{
	const struct topology *t = f->topology;
	const json_t *adapters = topology_host(t, text_at(end, "host")), *item;
	uint32_t found = NO_INDEX, matches = 0;
	size_t i;

	if (json_array_size(adapters) == 1 && (t->logical || f->rail_count == 1))
		return (uint32_t)json_integer_value(json_array_get(adapters, 0));
	json_array_foreach(adapters, i, item) {
		if (names_device(&t->adapters[json_integer_value(item)], end)) {
			found = (uint32_t)json_integer_value(item);
			matches++;
		}
	}
	return matches == 1 ? found : NO_INDEX;
}

static uint32_t adapter_of(const struct fabric *f, const json_t *end)
{
	uint64_t guid = f->topology->has_guids ? guid_of(end) : 0;

	return guid ? topology_adapter_by_guid(f->topology, guid) : adapter_by_name(f, end);
}

static uint32_t leaf_of(const struct fabric *f, uint32_t end)
{
	return adapter_leaf(f->topology, f->ends[end].adapter);
}

static int compare_ends(const void *left, const void *right, void *fabric)
{
	const struct fabric *f = fabric;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	if (f->ends[a].rail != f->ends[b].rail)
		return f->ends[a].rail < f->ends[b].rail ? -1 : 1;
	if (leaf_of(f, a) != leaf_of(f, b))
		return leaf_of(f, a) < leaf_of(f, b) ? -1 : 1;
	return (a > b) - (a < b);
}

static void group_by_leaf(struct fabric *f)
{
	uint32_t rail_first[FABRIC_MAX_RAILS + 1] = { 0 };
	struct leaf_group *group = NULL;

	f->by_leaf = new_array(f->end_count, uint32_t);
	f->groups = new_array(f->end_count, struct leaf_group);
	for (uint32_t i = 0; i < f->end_count; i++) {
		f->by_leaf[i] = i;
		rail_first[f->ends[i].rail + 1]++;
	}
	for (uint32_t rail = 0; rail < f->rail_count; rail++)
		rail_first[rail + 1] += rail_first[rail];
	qsort_r(f->by_leaf, f->end_count, sizeof *f->by_leaf, compare_ends, f);
	for (uint32_t i = 0; i < f->end_count; i++) {
		uint32_t end = f->by_leaf[i], rail = f->ends[end].rail;

		if (!group || group->rail != rail || group->leaf != leaf_of(f, end)) {
			group = &f->groups[f->group_count++];
			*group = (struct leaf_group){ .rail = rail, .leaf = leaf_of(f, end), .first = i };
			group->rail_first = rail_first[rail];
			group->rail_count = rail_first[rail + 1] - rail_first[rail];
		}
		group->count++;
		f->ends[end].group = f->group_count - 1;
	}
}

void fabric_join(struct fabric *f, const struct topology *topology, const json_t *ends)
{
	*f = (struct fabric){ topology, .end_count = (uint32_t)json_array_size(ends) };
	f->ends = new_array(f->end_count, struct fabric_end);
	for (uint32_t i = 0; i < f->end_count; i++) {
		f->ends[i].rail =
			MIN((uint32_t)integer_at(json_array_get(ends, i), "rail"), FABRIC_MAX_RAILS - 1);
		f->rail_count = MAX(f->rail_count, f->ends[i].rail + 1);
	}
	for (uint32_t i = 0; i < f->end_count; i++)
		f->ends[i].adapter = adapter_of(f, json_array_get(ends, i));
	group_by_leaf(f);
}

void fabric_close(struct fabric *f)
{
	free(f->ends);
	free(f->by_leaf);
	free(f->groups);
	*f = (struct fabric){ 0 };
}
