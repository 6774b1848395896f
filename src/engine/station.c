/* SPDX-License-Identifier: BSD-2-Clause */
/* What an end keeps for a whole plan. */
#include "engine/station.h"

#include "host/adapters.h"
#include "host/clockcheck.h"
#include "host/machine.h"
#include "model/path.h"
#include "model/result.h"
#include "model/text.h"

void inventory_take(struct inventory *inventory, const struct settings *settings, bool with_verbs)
{
	machine_identify(inventory);
	cpus_offer(settings, &inventory->cpus);
	interfaces_list(inventory);
	if (with_verbs && !verbs_list_ports(inventory))
		adapters_without_verbs(inventory);
}

void station_place(struct station *station, const struct settings *settings, const struct port *port,
		   const struct port *peer, const struct neighbour *neighbour)
{
	*station = (struct station){
		.device = { .settings = settings, .port = *port, .peer = *peer, .event_fd = -1 },
		.node = adapter_node(port),
	};
	cpus_choose(settings, station->node, neighbour, &station->cpus);
}

static int station_open(void *subject, struct error *err)
{
	struct station *station = subject;
	struct device *device = &station->device;

	if (clock_open(&station->clock, device->settings->clock, err))
		return -1;
	rdmm_clock_probe(&station->clock, &station->clock_cost_ticks, &(uint64_t){ 0 });
	machine_raise_file_limit();
	device->transport = device_provider(device->port.device) ? fabric_load(err) : &verbs_transport;
	return device->transport ? device->transport->open_device(device, err) : -1;
}

static int station_close(void *subject, struct error *err)
{
	struct device *device = &((struct station *)subject)->device;

	(void)err;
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

void station_describe(const struct station *station, json_t *end)
{
	const struct device *device = &station->device;

	json_object_update_new(end, json_pack("{so so so so so}", "device", text_to_json(device->port.device),
					      "interface", text_to_json(device->port.interface), "address",
					      text_to_json(ip_show(&device->port.address).text), "numa_node",
					      station->node < 0 ? json_null() : json_integer(station->node),
					      "clock", clock_to_json(&station->clock)));
	device->transport->describe_device(device, end);
}
