/* SPDX-License-Identifier: BSD-2-Clause */
/* What an end keeps for a whole plan. */
#include "engine/node.h"

#include "host/adapters.h"
#include "host/clockcheck.h"
#include "host/machine.h"
#include "host/path.h"
#include "result/result.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

/* mlx5 would hand small messages over in the completion, for the CPU to copy into the buffer. */
static void keep_hands_off_gpu(const struct settings *settings)
{
	if (memory_is_gpu(settings->memory))
		setenv("MLX5_SCATTER_TO_CQE", "0", 1);
}

void inventory_take(struct inventory *inventory, const struct settings *settings, bool with_verbs)
{
	keep_hands_off_gpu(settings);
	machine_identify(inventory);
	cpus_offer(settings, &inventory->cpus);
	inventory->probes = true;
	interfaces_list(inventory);
	if (with_verbs)
		verbs_list_ports(inventory);
	adapters_list(inventory, with_verbs, verbs_offers);
}

void node_place(struct node *node, const struct settings *settings, const struct port *port,
		const struct port *peer, const struct neighbour *neighbour)
{
	*node = (struct node){ .device.settings = settings };
	node_add_rail(node, port, peer, neighbour);
}

void node_add_rail(struct node *node, const struct port *port, const struct port *peer,
		   const struct neighbour *neighbour)
{
	const struct settings *settings = node->device.settings;

	node->numa_nodes[node->device_count] = adapter_node(port);
	node->devices[node->device_count++] =
		(struct device){ .settings = settings, .port = *port, .peer = *peer, .event_fd = -1 };
	cpus_choose(settings, node->numa_nodes, node->device_count, neighbour, &node->cpus);
}

bool node_repeats_port(const struct node *node, unsigned index)
{
	const struct port *port = &node->devices[index].port;

	for (const struct device *device = node->devices; device < node->devices + index; device++)
		if (port_is_same(&device->port, port))
			return true;
	return false;
}

static int node_open(void *subject, struct error *err)
{
	struct node *node = subject;

	if (clock_open(&node->clock, node->device.settings->clock, err))
		return -1;
	rdmm_clock_probe(&node->clock, &node->clock_cost_ticks, &(uint64_t){ 0 });
	machine_raise_file_limit();
	keep_hands_off_gpu(node->device.settings);
	for (struct device *device = node->devices; device < node->devices + node->device_count; device++) {
		device->transport =
			device_provider(device->port.device) ? fabric_load(err) : &verbs_transport;
		if (!device->transport || device->transport->open_device(device, err))
			return -1;
	}
	return 0;
}

static int node_close(void *subject, struct error *err)
{
	struct node *node = subject;

	(void)err;
	for (struct device *device = node->devices; device < node->devices + node->device_count; device++)
		if (device->transport)
			device->transport->close_device(device);
	return 0;
}

struct task node_open_task(struct node *node)
{
	return (struct task){ "open_device", node, .work = node_open };
}

struct task node_close_task(struct node *node)
{
	return (struct task){ "close_device", node, .work = node_close, .cleans_up = true };
}

int node_agree(struct node *node, const json_t *peer, bool mutual, struct error *err)
{
	for (struct device *device = node->devices; device < node->devices + node->device_count; device++)
		if (device->transport->agree && device->transport->agree(device, peer, mutual, err))
			return -1;
	return 0;
}

static json_t *describe_rail(const struct node *node, unsigned index)
{
	const struct device *device = &node->devices[index];
	json_t *rail =
		json_pack("{so so so so}", "device", text_to_json(device->port.device), "interface",
			  text_to_json(device->port.interface), "address",
			  text_to_json(ip_show(&device->port.address).text), "numa_node",
			  node->numa_nodes[index] < 0 ? json_null() : json_integer(node->numa_nodes[index]));

	device->transport->describe_device(device, rail);
	return rail;
}

/* With several adapters, the end has the first one's facts, all their names, and their line rates added up.
 */
void node_describe_devices(const struct node *node, json_t *end)
{
	char names[MAX_RAILS * 100] = "";
	double gbps = 0;

	json_object_update_new(end, describe_rail(node, 0));
	if (node->device_count == 1)
		return;
	for (const struct device *device = node->devices; device < node->devices + node->device_count;
	     device++) {
		text_append(names, sizeof names, "%s%s", *names ? "," : "", port_name(&device->port).text);
		gbps += node_repeats_port(node, device - node->devices) ? 0 : device->port.gbps;
	}
	json_object_del(end, "port");
	json_object_update_new(end, json_pack("{so so}", "device", text_to_json(names), "line_gbps",
					      gbps ? figure(gbps) : json_null()));
}

void node_describe(const struct node *node, json_t *end)
{
	node_describe_devices(node, end);
	json_object_set_new(end, "clock", clock_to_json(&node->clock));
}
