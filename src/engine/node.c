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

/* mlx5 would hand small messages over in the completion, for the processor to copy into the buffer. */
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

void station_place(struct station *station, const struct settings *settings, const struct port *port,
		   const struct port *peer, const struct neighbour *neighbour)
{
	*station = (struct station){ .device.settings = settings };
	station_add_rail(station, port, peer, neighbour);
}

void station_add_rail(struct station *station, const struct port *port, const struct port *peer,
		      const struct neighbour *neighbour)
{
	const struct settings *settings = station->device.settings;

	station->nodes[station->device_count] = adapter_node(port);
	station->devices[station->device_count++] =
		(struct device){ .settings = settings, .port = *port, .peer = *peer, .event_fd = -1 };
	cpus_choose(settings, station->nodes, station->device_count, neighbour, &station->cpus);
}

bool station_repeats_port(const struct station *station, unsigned index)
{
	const struct port *port = &station->devices[index].port;

	for (const struct device *device = station->devices; device < station->devices + index; device++)
		if (port_is_same(&device->port, port))
			return true;
	return false;
}

static int station_open(void *subject, struct error *err)
{
	struct station *station = subject;

	if (clock_open(&station->clock, station->device.settings->clock, err))
		return -1;
	rdmm_clock_probe(&station->clock, &station->clock_cost_ticks, &(uint64_t){ 0 });
	machine_raise_file_limit();
	keep_hands_off_gpu(station->device.settings);
	for (struct device *device = station->devices; device < station->devices + station->device_count;
	     device++) {
		device->transport =
			device_provider(device->port.device) ? fabric_load(err) : &verbs_transport;
		if (!device->transport || device->transport->open_device(device, err))
			return -1;
	}
	return 0;
}

static int station_close(void *subject, struct error *err)
{
	struct station *station = subject;

	(void)err;
	for (struct device *device = station->devices; device < station->devices + station->device_count;
	     device++)
		if (device->transport)
			device->transport->close_device(device);
	return 0;
}

struct task station_open_task(struct station *station)
{
	return (struct task){ "open_device", station, .work = station_open };
}

struct task station_close_task(struct station *station)
{
	return (struct task){ "close_device", station, .work = station_close, .cleans_up = true };
}

int station_agree(struct station *station, const json_t *peer, bool mutual, struct error *err)
{
	for (struct device *device = station->devices; device < station->devices + station->device_count;
	     device++)
		if (device->transport->agree && device->transport->agree(device, peer, mutual, err))
			return -1;
	return 0;
}

static json_t *describe_rail(const struct station *station, unsigned index)
{
	const struct device *device = &station->devices[index];
	json_t *rail =
		json_pack("{so so so so}", "device", text_to_json(device->port.device), "interface",
			  text_to_json(device->port.interface), "address",
			  text_to_json(ip_show(&device->port.address).text), "numa_node",
			  station->nodes[index] < 0 ? json_null() : json_integer(station->nodes[index]));

	device->transport->describe_device(device, rail);
	return rail;
}

/* With several adapters, the end has the first one's facts, all their names, and their line rates added up.
 */
void station_describe_devices(const struct station *station, json_t *end)
{
	char names[MAX_RAILS * 100] = "";
	double gbps = 0;

	json_object_update_new(end, describe_rail(station, 0));
	if (station->device_count == 1)
		return;
	for (const struct device *device = station->devices;
	     device < station->devices + station->device_count; device++) {
		text_append(names, sizeof names, "%s%s", *names ? "," : "", port_name(&device->port).text);
		gbps += station_repeats_port(station, device - station->devices) ? 0 : device->port.gbps;
	}
	json_object_del(end, "port");
	json_object_update_new(end, json_pack("{so so}", "device", text_to_json(names), "line_gbps",
					      gbps ? figure(gbps) : json_null()));
}

void station_describe(const struct station *station, json_t *end)
{
	station_describe_devices(station, end);
	json_object_set_new(end, "clock", clock_to_json(&station->clock));
}
