/* SPDX-License-Identifier: BSD-2-Clause */
/* Places, opens and describes the rails of one end. */
#include "engine/node.h"

#include "host/adapters.h"
#include "host/clockcheck.h"
#include "host/identity.h"
#include "host/machine.h"
#include "host/map.h"
#include "result/result.h"
#include "util/text.h"

#include <stdlib.h>

/* mlx5 would hand small messages over in the completion, for the CPU to copy into the buffer. */
static void disable_scatter_to_cqe(const struct settings *settings)
{
	if (settings_on_gpu(settings))
		setenv("MLX5_SCATTER_TO_CQE", "0", 1);
}

void inventory_take(struct inventory *inventory, const struct settings *settings, bool with_verbs)
{
	disable_scatter_to_cqe(settings);
	machine_identify(inventory);
	cpus_offer(settings, &inventory->cpus);
	inventory->probes = true;
	interfaces_list(inventory);
	if (with_verbs)
		verbs_list_ports(inventory, settings);
	adapters_list(inventory, with_verbs, verbs_offers);
}

void node_add_rail(struct node *node, const struct settings *settings, const struct port *port,
		   const struct port *peer, const struct neighbour *neighbour)
{
	struct rail *added = &node->rails[node->rail_count];

	*added = (struct rail){
		.device = { .settings = settings, .port = *port, .peer = *peer, .event_fd = -1 },
		.number = node->rail_count,
		.numa_node = host_map_node(port),
	};
	for_each_rail(rail, node)
		added->repeats_port |= port_is_same(&rail->device.port, port);
	node->rail_count++;
	node->settings = settings;
	if (neighbour)
		node_choose_cpus(node, neighbour);
}

void node_choose_cpus(struct node *node, const struct neighbour *neighbour)
{
	int numa_nodes[MAX_RAILS];

	for_each_rail(rail, node)
		numa_nodes[rail - node->rails] = rail->numa_node;
	cpus_choose(node->settings, numa_nodes, node->rail_count, neighbour, &node->cpus);
}

void node_set_peer_cpus(struct node *node, const struct list *cpus)
{
	node->peer_cpus = *cpus;
	node->crowded = cpus_crowded(&node->cpus, cpus);
}

bool node_is_crowded(const struct node *node)
{
	struct list ours = node->cpus, theirs = node->peer_cpus;
	unsigned threads = settings_all_threads(node->settings);

	if (!node->crowded || threads >= ours.count)
		return node->crowded;
	ours.count = threads;
	theirs.count = MIN(theirs.count, threads);
	return cpus_crowded(&ours, &theirs);
}

static int open_rails(void *subject, struct error *err)
{
	struct node *node = subject;

	if (clock_open(&node->clock, node->settings->clock, err))
		return -1;
	rdmm_clock_probe(&node->clock, &node->clock_cost_ticks, &(uint64_t){ 0 });
	machine_raise_file_limit();
	disable_scatter_to_cqe(node->settings);
	if (node->settings->all_rails && !(node->map = host_map_get(err)))
		return -1;
	for_each_rail(rail, node) {
		if (rail_open(rail, err))
			return node_lists_rails(node) ? rail_name_in_error(rail, err) : -1;
		if (node->reads_serials)
			adapter_read_serial(&rail->device.port, &rail->identity);
	}
	return 0;
}

static int close_rails(void *subject, struct error *err)
{
	struct node *node = subject;

	(void)err;
	for_each_rail(rail, node) {
		if (rail->device.transport)
			rail->device.transport->close_device(&rail->device);
		json_decref(rail->counters);
	}
	node->rail_count = 0;
	return 0;
}

static uint64_t opening_progress(UNUSED void *subject)
{
	return memory_progress();
}

int node_open(struct node *node, struct supervisor *supervisor, struct error *err)
{
	return supervise(
		supervisor,
		&(struct task){ "open_device", node, .work = open_rails, .progress = opening_progress }, err);
}

int node_close(struct node *node, struct supervisor *supervisor, struct error *err)
{
	return supervise(supervisor,
			 &(struct task){ "close_device", node, .work = close_rails, .cleans_up = true }, err);
}

int node_agree(struct node *node, const json_t *peer, bool mutual, struct error *err)
{
	for_each_rail(rail, node) {
		struct device_facts facts = device_facts_of_rail(peer, rail - node->rails);

		if (rail->device.transport->agree &&
		    rail->device.transport->agree(&rail->device, &facts, mutual, err))
			return node->rail_count > 1 ? rail_name_in_error(rail, err) : -1;
	}
	return 0;
}

static void add_place(struct device_facts *facts, const struct adapter_place *place)
{
	TEXT_COPY(facts->gpu_pci, place->gpu_pci);
	for (unsigned i = 0; i < place->above_count; i++)
		text_append(facts->above, sizeof facts->above, "%s%s", i ? ", " : "", place->above[i]);
}

static json_t *describe_rail(const struct node *node, const struct rail *rail)
{
	struct device_facts facts = rail_facts(rail);

	if (node->map)
		add_place(&facts, host_map_find(node->map, &rail->device.port));
	return device_facts_to_json(json_object(), &facts);
}

/* Beside the list, the end has the first rail's facts, with all names and the total line rate. */
void node_describe_devices(const struct node *node, json_t *end)
{
	struct device_facts facts = rail_facts(node->rails);

	if (node->rail_count > 1) {
		*facts.device = '\0';
		facts.port.set = false;
		facts.line_gbps = 0;
		for_each_rail(rail, node) {
			text_append(facts.device, sizeof facts.device, "%s%s", *facts.device ? "," : "",
				    port_name(&rail->device.port).text);
			facts.line_gbps += rail->repeats_port ? 0 : rail->device.port.gbps;
		}
	}
	device_facts_to_json(end, &facts);
	if (!node_lists_rails(node))
		return;
	json_t *adapters = json_array();

	for_each_rail(rail, node)
		json_array_append_new(adapters, describe_rail(node, rail));
	json_object_set_new(end, "adapters", adapters);
}

void node_describe(const struct node *node, json_t *end)
{
	node_describe_devices(node, end);
	json_object_set_new(end, "clock", clock_to_json(&node->clock));
}
