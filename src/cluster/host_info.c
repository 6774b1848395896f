/* SPDX-License-Identifier: BSD-2-Clause */
/* What a rank tells rank 0 about its host. */
#include "cluster/host_info.h"

#include "host/process.h"
#include "result/result.h"
#include "util/text.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Why @port cannot be used, or "". */
static const char *fault_of(const struct port *port)
{
	if (*port->unusable)
		return port->unusable;
	if (!port_is_active(port))
		return "is not active";
	return port->link != LINK_IP && port->gid_index < 0 ? "has no GID in this network namespace" : "";
}

static json_t *facts_of(const struct port *port)
{
	const char *link = port->link == LINK_IB ? "InfiniBand" : "Ethernet";

	if (*port->adapter)
		link = port->device;
	json_t *facts =
		json_pack("{ss# sf ss ss sb}", "link", link, (int)strcspn(link, "/"), "gbps", port->gbps,
			  "fault", fault_of(port), "interface", port->interface, "roce", port_is_roce(port));
	uint64_t guid;

	memcpy(&guid, port->gid.s6_addr + sizeof guid, sizeof guid);
	if (port->link == LINK_IB && guid)
		object_add(facts, "{ss si}", "guid", FORMAT("0x%016" PRIx64, be64toh(guid)), "lid",
			   port->lid);
	return facts;
}

json_t *host_info_to_json(const struct inventory *inventory)
{
	json_t *adapters = json_object(), *facts = json_object();
	struct in6_addr address = in6addr_any;

	for_each_port(port, inventory) {
		if (!port_is_interface(port)) {
			/* A port's first GID has its GUID, and any others have aliases. */
			if (port->link == LINK_IB && json_object_get(facts, port_name(port).text))
				continue;
			json_object_set_new(adapters, port_name(port).text, json_boolean(!*fault_of(port)));
			json_object_set_new(facts, port_name(port).text, facts_of(port));
		} else if (!ip_is_set(&address) && port_is_active(port) && !ip_is_loopback(&port->address) &&
			   !ip_is_link_local(&port->address)) {
			address = port->address;
		}
	}
	return json_pack("{ss ss ss so so ss}", "host", inventory->host, "machine", inventory->machine,
			 "address", ip_show(&address).text, "adapters", adapters, "facts", facts,
			 "driverless", inventory->driverless);
}

void host_info_from_json(struct host_info *info, json_t *json)
{
	static const struct field host_fields[] = {
		FIELD(struct host_info, host),
		FIELD(struct host_info, machine),
		FIELD(struct host_info, driverless),
		FIELD(struct host_info, address),
		FIELD(struct host_info, topology_addr),
		FIELD(struct host_info, cpus),
		{ 0 },
	};
	static const struct field port_fields[] = {
		FIELD_AS("link", struct host_port, kind.link),
		FIELD_AS("gbps", struct host_port, kind.gbps),
		FIELD(struct host_port, fault),
		FIELD(struct host_port, interface),
		FIELD(struct host_port, roce),
		FIELD(struct host_port, guid),
		FIELD(struct host_port, lid),
		{ 0 },
	};
	json_t *adapters = json_object_get(json, "adapters"), *usable;
	const char *name;

	*info = (struct host_info){ .ports = new_array(json_object_size(adapters), struct host_port) };
	fields_from_json(info, host_fields, json);
	json_object_foreach(adapters, name, usable) {
		struct host_port *port = &info->ports[info->port_count++];

		TEXT_COPY(port->name, name);
		port->usable = json_is_true(usable);
		fields_from_json(port, port_fields, json_object_get(json_object_get(json, "facts"), name));
	}
}
