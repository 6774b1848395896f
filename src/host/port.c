/* SPDX-License-Identifier: BSD-2-Clause */
/* Ports and inventories, and their JSON. */
#include "host/port.h"

#include "util/text.h"

#include <math.h>
#include <string.h>

const char *const link_names[] = { "InfiniBand", "RoCE v1", "RoCE v2", "iWARP", "IP", NULL };

bool port_is_active(const struct port *port)
{
	return strcmp(port->state, "active") == 0;
}

bool port_is_interface(const struct port *port)
{
	return port->link == LINK_IP && !*port->adapter;
}

bool port_is_same(const struct port *a, const struct port *b)
{
	if (*a->adapter || *b->adapter)
		return strcmp(a->adapter, b->adapter) == 0;
	return a->number == b->number && strcmp(a->device, b->device) == 0;
}

double port_rank_gbps(const struct port *port)
{
	return *port->adapter && !port->gbps ? INFINITY : port->gbps;
}

bool port_outranks(const struct port *a, const struct port *b)
{
	if (port_rank_gbps(a) == port_rank_gbps(b))
		return *a->adapter && !*b->adapter;
	return port_rank_gbps(a) > port_rank_gbps(b);
}

struct port_name port_name(const struct port *port)
{
	struct port_name name = { "" };

	text_append(name.text, sizeof name.text, "%s", port->device);
	if (port->link != LINK_IP)
		text_append(name.text, sizeof name.text, ":%d", port->number);
	return name;
}

void port_describe(const struct port *port, char *text, size_t room)
{
	if (*port->adapter || *port->unusable) {
		text_append(text, room, "%s (%s)", port_name(port).text, port->state);
		return;
	}
	if (port->link == LINK_IP) {
		text_append(text, room, "%s (%s %s)", port->device, port->interface,
			    ip_show(&port->address).text);
		return;
	}
	text_append(text, room, "%s:%d (", port->device, port->number);
	if (port->link == LINK_IB)
		text_append(text, room, "LID %d, ", port->lid);
	text_append(text, room, "GID %d %s, MTU %d, %s)", port->gid_index, ip_show(&port->gid).text,
		    port->mtu, port->state);
}

json_t *port_to_json(const struct port *port)
{
	return json_pack("{ss ss ss ss si si si si si sb sf ss ss si ss* ss*}", "device", port->device,
			 "state", port->state, "interface", port->interface, "link", link_names[port->link],
			 "number", port->number, "mtu", port->mtu, "lid", port->lid, "sm_lid", port->sm_lid,
			 "gid_index", port->gid_index, "needs_grh", port->needs_grh, "gbps", port->gbps,
			 "gid", ip_show(&port->gid).text, "address", ip_show(&port->address).text,
			 "prefix_bits", port->prefix_bits, "adapter", *port->adapter ? port->adapter : NULL,
			 "unusable", *port->unusable ? port->unusable : NULL);
}

int port_from_json(struct port *port, json_t *json, struct error *err)
{
	int link = text_find(link_names, text_at(json, "link"));

	*port = (struct port){ .link = link };
	if (link < 0 ||
	    json_unpack(json, "{si si si si si sb sF si}", "number", &port->number, "mtu", &port->mtu, "lid",
			&port->lid, "sm_lid", &port->sm_lid, "gid_index", &port->gid_index, "needs_grh",
			&port->needs_grh, "gbps", &port->gbps, "prefix_bits", &port->prefix_bits) ||
	    (unsigned)port->prefix_bits > 128 || (link != LINK_IP && (port->mtu < 256 || port->mtu > 4096)))
		return fail(err, "protocol", NULL, "the peer described a port wrongly");
	TEXT_COPY(port->device, text_at(json, "device"));
	TEXT_COPY(port->state, text_at(json, "state"));
	TEXT_COPY(port->interface, text_at(json, "interface"));
	TEXT_COPY(port->adapter, text_at(json, "adapter"));
	TEXT_COPY(port->unusable, text_at(json, "unusable"));
	ip_parse(text_at(json, "gid"), &port->gid);
	ip_parse(text_at(json, "address"), &port->address);
	return 0;
}

struct port *inventory_add(struct inventory *inventory)
{
	if (inventory->port_count == MAX_PORTS)
		return NULL;
	return memset(&inventory->ports[inventory->port_count++], 0, sizeof(struct port));
}

json_t *cpus_to_json(const struct list *cpus)
{
	json_t *array = json_array();

	for (unsigned i = 0; i < cpus->count; i++)
		json_array_append_new(array, json_integer((json_int_t)cpus->item[i]));
	return array;
}

void cpus_from_json(struct list *cpus, const json_t *json)
{
	cpus->count = MIN(json_array_size(json), LIST_MAX);
	for (unsigned i = 0; i < cpus->count; i++)
		cpus->item[i] = (uint64_t)json_integer_value(json_array_get(json, i));
}

json_t *inventory_to_json(const struct inventory *inventory)
{
	json_t *ports = json_array();

	for (unsigned i = 0; i < inventory->port_count; i++)
		json_array_append_new(ports, port_to_json(&inventory->ports[i]));
	return json_pack("{sb ss ss ss ss ss so so}", "probes", inventory->probes, "host", inventory->host,
			 "machine", inventory->machine, "provider", inventory->provider, "driverless",
			 inventory->driverless, "control", ip_show(&inventory->control).text, "cpus",
			 cpus_to_json(&inventory->cpus), "ports", ports);
}

int inventory_from_json(struct inventory *inventory, json_t *json, struct error *err)
{
	const json_t *ports = json_object_get(json, "ports");

	TEXT_COPY(inventory->host, text_at(json, "host"));
	TEXT_COPY(inventory->machine, text_at(json, "machine"));
	TEXT_COPY(inventory->provider, text_at(json, "provider"));
	TEXT_COPY(inventory->driverless, text_at(json, "driverless"));
	inventory->probes = json_is_true(json_object_get(json, "probes"));
	inventory->control = in6addr_any;
	ip_parse(text_at(json, "control"), &inventory->control);
	cpus_from_json(&inventory->cpus, json_object_get(json, "cpus"));
	inventory->port_count = MIN(json_array_size(ports), MAX_PORTS);
	for (unsigned i = 0; i < inventory->port_count; i++)
		if (port_from_json(&inventory->ports[i], json_array_get(ports, i), err))
			return -1;
	return 0;
}
