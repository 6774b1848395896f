/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens and describes one adapter. */
#include "engine/rail.h"

#include "host/counters.h"
#include "host/identity.h"
#include "host/map.h"
#include "host/path.h"
#include "util/text.h"

#include <string.h>

static int find_nearest_gpu(struct rail *rail, struct error *err)
{
	const struct host_map *map = host_map_get(err);
	const struct port *port = &rail->device.port;
	const char *kind = memory_names[rail->memory];

	if (!map)
		return -1;
	const struct adapter_place *place = host_map_find(map, port);

	if (!*place->gpu_pci)
		return fail(err, "gpu",
			    FORMAT("name one, as in --memory %s:0, or give --host-topology", kind),
			    "the PCIe tree shows no GPU for %s", port_name(port).text);
	if (place->gpu_vendor && place->gpu_vendor != memory_pci_vendor(rail->memory))
		return fail(err, "gpu", "use --memory cuda for NVIDIA's GPUs, and rocm for AMD's",
			    "the GPU nearest to %s, at %s, is not one for %s", port_name(port).text,
			    place->gpu_pci, kind);
	return memory_find_gpu(&rail->memory, TEXT_COPY(rail->gpu_pci, place->gpu_pci), err);
}

static int choose_memory(struct rail *rail, struct error *err)
{
	const struct list *named = &rail->device.settings->memory;

	if (named->count > 1 && rail->number >= named->count)
		return fail(err, "gpu", "name one GPU for each adapter, or give --memory cuda or rocm",
			    "only %u GPUs are named, so %s has none", named->count,
			    port_name(&rail->device.port).text);
	rail->memory = named->item[named->count > 1 ? rail->number : 0];
	if (memory_is_nearest(rail->memory))
		return find_nearest_gpu(rail, err);
	return memory_is_gpu(rail->memory)
		       ? memory_locate_gpu(rail->memory, rail->gpu_pci, sizeof rail->gpu_pci, err)
		       : 0;
}

int rail_open(struct rail *rail, struct error *err)
{
	struct device *device = &rail->device;

	if (choose_memory(rail, err))
		return -1;
	rail->identity = adapter_identify(&device->port);
	device->transport = device_provider(device->port.device) ? ofi_load(err) : &verbs_transport;
	return device->transport ? device->transport->open_device(device, err) : -1;
}

struct device_facts rail_facts(const struct rail *rail)
{
	const struct device *device = &rail->device;
	struct device_facts facts = { .address = device->port.address,
				      .numa_node = OPT_COUNT(rail->numa_node) };

	facts.identity = rail->identity;
	TEXT_COPY(facts.device, device->port.device);
	TEXT_COPY(facts.interface, device->port.interface);
	device->transport->describe_device(device, &facts);
	return facts;
}

void rail_begin_counters(struct rail *rail)
{
	json_decref(rail->counters);
	rail->counters = rail->repeats_port ? NULL : counters_read(&rail->device.port);
}

void rail_end_counters(struct rail *rail)
{
	json_auto_t *before = rail->counters;

	rail->counters = json_object_size(before) ? json_object() : NULL;
	if (rail->counters)
		counters_add_rises(rail->counters, &rail->device.port, before);
}

int rail_name_in_error(const struct rail *rail, struct error *err)
{
	struct error plain = *err;

	if (error_held(err) && !strstr(err->message, rail->device.port.device))
		text_format(err->message, sizeof err->message, "on %s, %s",
			    port_name(&rail->device.port).text, plain.message);
	return -1;
}
