/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds a topology, and looks things up in it. */
#include "fabric/topology.h"

#include "util/fatal.h"
#include "util/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define KEY(...) text_format((char[2 *NODE_NAME_BYTES]){ 0 }, 2 * NODE_NAME_BYTES, __VA_ARGS__)

static uint32_t look_up(const struct topology *t, const char *key)
{
	const json_t *index = json_object_get(t->index, key);

	return index ? (uint32_t)json_integer_value(index) : NO_INDEX;
}

static void remember(struct topology *t, const char *key, uint32_t index)
{
	if (!t->index)
		t->index = memory_or_exit(json_object());
	json_object_set_new_nocheck(t->index, key, json_integer(index));
}

uint32_t topology_switch_by_guid(const struct topology *t, uint64_t guid)
{
	return look_up(t, KEY("switch %" PRIx64, guid));
}

uint32_t topology_adapter_by_guid(const struct topology *t, uint64_t guid)
{
	return look_up(t, KEY("adapter %" PRIx64, guid));
}

static char *to_lower(char *text)
{
	for (char *at = text; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return text;
}

uint32_t topology_switch_by_name(const struct topology *t, const char *name)
{
	return look_up(t, to_lower(KEY("switch named %s", name)));
}

/* An IP address keeps its dots. */
static const char *host_key(char key[static NODE_NAME_BYTES], const char *host)
{
	text_copy(key, NODE_NAME_BYTES, host);
	if (strspn(key, "0123456789.") < strlen(key))
		key[strcspn(key, ".")] = 0;
	return to_lower(key);
}

const json_t *topology_host(const struct topology *t, const char *host)
{
	char key[NODE_NAME_BYTES];

	return json_object_get(t->hosts, host_key(key, host));
}

struct device_name device_name_of(const char *device)
{
	struct device_name name;
	char *end = NULL;
	unsigned long nth = strncasecmp(device, "HCA-", 4) == 0 ? strtoul(device + 4, &end, 10) : 0;

	if (nth && !*end)
		text_format(name.text, sizeof name.text, "mlx5_%lu", nth - 1);
	else
		TEXT_COPY(name.text, device);
	return name;
}

struct place_name place_name_of(const struct topology *t, uint32_t owner, const char *port)
{
	struct place_name name;

	text_format(name.text, sizeof name.text, "%s%s%s", t->switches[owner].name, *port ? " port " : "",
		    port);
	return name;
}

/* Makes room for the item after the first @count. The array doubles at each power of two. */
static void *grow(void *array, uint32_t count, size_t item_bytes)
{
	if (count & (count - 1))
		return array;
	return memory_or_exit(reallocarray(array, 2 * (size_t)MAX(count, 1), item_bytes));
}

static char *printable_copy(const char *text)
{
	char copy[NODE_NAME_BYTES];

	return memory_or_exit(strdup(TEXT_COPY(copy, text ?: "")));
}

static int too_many(struct error *err, const char *what, int most)
{
	return fail(err, "usage", NULL, "a fabric may have at most %d %s", most, what);
}

int topology_add_switch(struct topology *t, uint64_t guid, const char *name, uint32_t *index,
			struct error *err)
{
	const char *key = guid ? KEY("switch %" PRIx64, guid) : to_lower(KEY("switch named %s", name));

	*index = look_up(t, key);
	if (*index != NO_INDEX)
		return 0;
	if (t->switch_count == TOPOLOGY_MAX_SWITCHES)
		return too_many(err, "switches", TOPOLOGY_MAX_SWITCHES);
	*index = t->switch_count++;
	t->switches = grow(t->switches, *index, sizeof *t->switches);
	t->switches[*index] = (struct fabric_switch){ printable_copy(name), guid };
	remember(t, key, *index);
	return 0;
}

/* @user names what is plugged in: a port's index, or an adapter's after TOPOLOGY_MAX_CABLES' ports. */
static int claim_port(struct topology *t, uint32_t owner, const char *port, uint32_t user, struct error *err)
{
	const char *key = KEY("port %u %s", owner, port);
	uint32_t old = look_up(t, key);

	if (!*port)
		return 0;
	if (old != NO_INDEX && old != user)
		return fail(err, "usage", NULL, "%s has two cables", place_name_of(t, owner, port).text);
	remember(t, key, user);
	return 0;
}

static int plug_adapter(struct topology *t, uint32_t index, const struct fabric_adapter *given,
			struct error *err)
{
	struct fabric_adapter *adapter = &t->adapters[index];

	adapter->model = adapter->model ?: given->model;
	if (adapter->leaf != given->leaf || strcmp(adapter->leaf_port, given->leaf_port) != 0)
		return fail(err, "usage", NULL, "%s has two cables", adapter->name);
	if (given->leaf == NO_INDEX)
		return 0;
	return claim_port(t, given->leaf, given->leaf_port, 2 * TOPOLOGY_MAX_CABLES + index, err);
}

int topology_add_adapter(struct topology *t, const struct fabric_adapter *given, uint32_t *index,
			 struct error *err)
{
	const char *key = given->guid ? KEY("adapter %" PRIx64, given->guid)
				      : KEY("adapter named %s %u", given->name, t->logical ? given->leaf : 0);

	*index = look_up(t, key);
	if (*index != NO_INDEX)
		return plug_adapter(t, *index, given, err);
	if (t->adapter_count == TOPOLOGY_MAX_ADAPTERS)
		return too_many(err, "adapters", TOPOLOGY_MAX_ADAPTERS);
	*index = t->adapter_count++;
	t->adapters = grow(t->adapters, *index, sizeof *t->adapters);
	struct fabric_adapter *adapter = &t->adapters[*index];

	*adapter = *given;
	adapter->name = printable_copy(given->name);
	adapter->host = printable_copy(given->host);
	adapter->device = printable_copy(given->device);
	t->has_guids |= given->guid != 0;
	remember(t, key, *index);
	return plug_adapter(t, *index, given, err);
}

/* Most files list a cable from both of its ends. */
int topology_add_cable(struct topology *t, const struct switch_port *one, const struct switch_port *other,
		       struct error *err)
{
	if (look_up(t, KEY("cable %u %s\n%u %s", one->owner, one->name, other->owner, other->name)) !=
		    NO_INDEX ||
	    look_up(t, KEY("cable %u %s\n%u %s", other->owner, other->name, one->owner, one->name)) !=
		    NO_INDEX)
		return 0;
	if (t->port_count == 2 * TOPOLOGY_MAX_CABLES)
		return too_many(err, "cables between switches", TOPOLOGY_MAX_CABLES);
	if (claim_port(t, one->owner, one->name, t->port_count, err) ||
	    claim_port(t, other->owner, other->name, t->port_count + 1, err))
		return -1;
	remember(t, KEY("cable %u %s\n%u %s", one->owner, one->name, other->owner, other->name),
		 t->port_count);
	t->ports = grow(t->ports, t->port_count / 2, 2 * sizeof *t->ports);
	t->ports[t->port_count++] = *one;
	t->ports[t->port_count++] = *other;
	return 0;
}

static void list_ports(struct topology *t)
{
	for (uint32_t port = 0; port < t->port_count; port++) {
		struct fabric_switch *owner = &t->switches[t->ports[port].owner];

		owner->ports = grow(owner->ports, owner->port_count, sizeof *owner->ports);
		owner->ports[owner->port_count++] = port;
	}
}

static void list_hosts(struct topology *t)
{
	t->hosts = memory_or_exit(json_object());
	for (uint32_t i = 0; i < t->adapter_count; i++) {
		const struct fabric_adapter *adapter = &t->adapters[i];
		char key[NODE_NAME_BYTES];

		if (adapter->leaf != NO_INDEX && !adapter->in_switch)
			t->switches[adapter->leaf].adapters++;
		if (!*adapter->host)
			continue;
		if (!json_object_get(t->hosts, host_key(key, adapter->host)))
			json_object_set_new_nocheck(t->hosts, key, json_array());
		json_array_append_new(json_object_get(t->hosts, key), json_integer(i));
	}
	t->host_count = (uint32_t)json_object_size(t->hosts);
}

/* A management host or two on a spine do not make it a leaf. */
static bool is_leaf(const struct topology *t, const struct fabric_switch *sw)
{
	uint32_t to_fuller = 0;

	for (uint32_t i = 0; i < sw->port_count; i++)
		to_fuller += t->switches[port_far_switch(t, sw->ports[i])].adapters > 2 * sw->adapters;
	return sw->adapters && (sw->adapters >= sw->port_count || 2 * to_fuller <= sw->port_count);
}

static void find_tiers(struct topology *t)
{
	uint32_t *queue = new_array(t->switch_count, uint32_t), count = 0;

	for (uint32_t i = 0; i < t->switch_count; i++) {
		if (is_leaf(t, &t->switches[i])) {
			t->switches[i].tier = 1;
			queue[count++] = i;
		}
	}
	for (uint32_t next = 0; next < count; next++) {
		const struct fabric_switch *sw = &t->switches[queue[next]];

		t->tiers = sw->tier;
		for (uint32_t i = 0; i < sw->port_count; i++) {
			uint32_t far = port_far_switch(t, sw->ports[i]);

			if (!t->switches[far].tier) {
				t->switches[far].tier = sw->tier + 1;
				queue[count++] = far;
			}
		}
	}
	free(queue);
}

/* Unmanaged switches all have their maker's name, so each gets its GUID as well. */
static void make_names_unique(struct topology *t)
{
	json_auto_t *shared = json_object();

	for (uint32_t i = 0; i < t->switch_count; i++) {
		const char *name = t->switches[i].name;

		json_object_set_new_nocheck(shared, name,
					    json_boolean(json_object_get(shared, name) || !*name));
	}
	for (uint32_t i = 0; i < t->switch_count; i++) {
		struct fabric_switch *sw = &t->switches[i];
		char *name = sw->name;

		if (!sw->guid || !json_is_true(json_object_get(shared, name)))
			continue;
		sw->name = printable_copy(KEY("%.200s%s0x%016" PRIx64, name, *name ? " " : "", sw->guid));
		free(name);
	}
}

void topology_finish(struct topology *t)
{
	t->switches = t->switches ?: new_array(0, struct fabric_switch);
	t->adapters = t->adapters ?: new_array(0, struct fabric_adapter);
	make_names_unique(t);
	list_ports(t);
	list_hosts(t);
	find_tiers(t);
	t->trees = new_array(t->switch_count, struct shortest_step *);
}

void topology_close(struct topology *t)
{
	for (uint32_t i = 0; i < t->switch_count; i++) {
		free(t->switches[i].name);
		free(t->switches[i].ports);
		free(t->switches[i].routes);
		if (t->trees)
			free(t->trees[i]);
	}
	for (uint32_t i = 0; i < t->adapter_count; i++) {
		free(t->adapters[i].name);
		free(t->adapters[i].host);
		free(t->adapters[i].device);
	}
	free(t->switches);
	free(t->ports);
	free(t->adapters);
	free(t->trees);
	json_decref(t->index);
	json_decref(t->hosts);
	*t = (struct topology){ 0 };
}
