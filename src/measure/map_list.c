/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins the host's map with its rails, and writes both into a result. */
#include "measure/map_list.h"

#include "control/session.h"
#include "host/adapters.h"
#include "host/machine.h"
#include "host/map.h"
#include "host/rail_list.h"
#include "result/result.h"
#include "util/text.h"

#include <limits.h>

struct listing {
	const struct host_map *map;
	json_t *adapters;
	unsigned rail_count;
	const struct pcie_node *rails[MAX_PORTS]; /* or NULL */
};

static json_t *number_or_null(int number)
{
	return number < 0 ? json_null() : json_integer(number);
}

/* A rail, unless there is a reason why it is @left_out. */
static void add_adapter(struct listing *list, const struct adapter_place *place, const char *device,
			const char *left_out)
{
	json_t *entry =
		json_pack("{so so so so ss?}", "rail", number_or_null(left_out ? -1 : (int)list->rail_count),
			  "pci", text_to_json(place->pci), "numa_node", number_or_null(place->numa_node),
			  "gpu_pci", text_to_json(place->gpu_pci), "distance",
			  *place->gpu_pci ? pcie_distance_names[place->distance] : NULL);

	if (*device)
		json_object_set_new(entry, "device", text_to_json(device));
	if (left_out)
		json_object_set_new(entry, "left_out", text_to_json(left_out));
	else
		list->rails[list->rail_count++] = place->node;
	json_array_append_new(list->adapters, entry);
}

static void add_port(struct listing *list, const struct port *port, const char *left_out)
{
	const char *name =
		port->number > 1 ? FORMAT("%s:%d", adapter_name(port), port->number) : adapter_name(port);

	add_adapter(list, host_map_find(list->map, port), name, left_out);
}

static bool is_only_in_file(const struct host_map *map, const struct adapter_place *place)
{
	return *map->file && !place->is_here;
}

/* Whether the map's file has adapters, of which this host has none. */
static bool is_of_another_host(const struct host_map *map)
{
	bool has_others = false;

	for_each_place(place, map) {
		if (place->is_here && place->is_in_tree)
			return false;
		has_others |= is_only_in_file(map, place);
	}
	return has_others;
}

static void add_adapters(struct listing *list, const struct inventory *inventory, json_t *result)
{
	struct rail_list ports;
	char reason[128];

	rail_list_find(&ports, inventory);
	if (is_of_another_host(list->map)) {
		for_each_place(place, list->map)
			if (!place->is_here)
				add_adapter(list, place, place->device, NULL);
		if (ports.count)
			result_warn_of(result, "host_topology", "give this host's own file",
				       "%s has none of this host's adapters, so those of the file are listed",
				       list->map->file);
		return;
	}
	for (unsigned i = 0; i < ports.count; i++)
		add_port(list, ports.rails[i], NULL);
	for (unsigned i = 0; i < ports.left_out_count; i++)
		add_port(list, ports.left_out[i],
			 rail_list_reason(&ports, ports.left_out[i], reason, sizeof reason));
	for_each_place(place, list->map)
		if (!place->is_here)
			add_adapter(list, place, place->device, "is no RDMA device of this host");
}

/* A GPU that no adapter was given also has its nearest rails. */
static json_t *describe_gpu(const struct listing *list, const struct pcie_node *gpu)
{
	json_t *rails = json_array();
	const char *distance = NULL;
	unsigned least = UINT_MAX;

	for (unsigned i = 0; i < list->rail_count; i++) {
		unsigned cost = list->rails[i] ? pcie_cost(gpu, list->rails[i]) : UINT_MAX;

		if (cost == UINT_MAX || cost > least)
			continue;
		if (cost < least)
			json_array_clear(rails);
		least = cost;
		distance = pcie_distance_names[pcie_distance(gpu, list->rails[i])];
		json_array_append_new(rails, json_integer(i));
	}
	return json_pack("{ss so ss? so}", "pci", gpu->pci, "numa_node", number_or_null(gpu->numa_node),
			 "distance", distance, "rails", rails);
}

static int describe_host(const struct inventory *inventory, json_t *result, struct error *err)
{
	struct listing list = { host_map_get(err) };

	if (!list.map)
		return -1;
	json_t *gpus = json_array();

	list.adapters = json_array();
	add_adapters(&list, inventory, result);
	for_each_pcie_node(node, &list.map->tree)
		if (node->kind == PCIE_GPU)
			json_array_append_new(gpus, describe_gpu(&list, node));
	object_add(result, "{so so so}", "host_topology", text_to_json(list.map->file), "adapters",
		   list.adapters, "gpus", gpus);
	return 0;
}

int map_list(const struct settings *settings, json_t *result, bool *must_exit, struct error *err)
{
	json_array_append_new(json_object_get(result, "ends"), machine_to_json());
	struct session *s = session_new_alone(settings, err);

	if (!s)
		return -1;
	s->with_verbs = true;
	int rc = session_take_inventory(s, err);

	if (!rc)
		rc = describe_host(&s->ours, result, err);
	*must_exit = !session_free(s);
	return rc;
}
