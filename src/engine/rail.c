/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens and describes one adapter. */
#include "engine/rail.h"

#include "host/identity.h"
#include "host/path.h"
#include "util/text.h"

int rail_open(struct rail *rail, struct error *err)
{
	struct device *device = &rail->device;

	rail->memory = settings_memory(device->settings);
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
