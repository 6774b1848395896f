/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens and describes one adapter. */
#include "engine/rail.h"

#include "host/counters.h"
#include "host/identity.h"
#include "host/path.h"
#include "util/text.h"

#include <string.h>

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
