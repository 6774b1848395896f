/* SPDX-License-Identifier: BSD-2-Clause */
/* Ports and inventories, and their JSON. */
#include "host/port.h"

#include "result/fields.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

const char *const link_names[] = { "InfiniBand", "RoCE v1", "RoCE v2", "iWARP", "EFA", "IP", NULL };

bool port_is_active(const struct port *port)
{
	return strcmp(port->state, "active") == 0;
}

bool port_is_interface(const struct port *port)
{
	return port->link == LINK_IP && !*port->adapter;
}

bool port_is_roce(const struct port *port)
{
	return port->link == LINK_ROCE_V1 || port->link == LINK_ROCE_V2;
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
	if (*port->adapter || *port->unusable)
		text_append(text, room, "%s (%s)", port_name(port).text, port->state);
	else if (port->link == LINK_IP)
		text_append(text, room, "%s (%s %s)", port->device, port->interface,
			    ip_show(&port->address).text);
	else
		text_append(text, room, "%s (%sGID %d %s, MTU %d, %s)", port_name(port).text,
			    port->link == LINK_IB ? FORMAT("LID %d, ", port->lid) : "", port->gid_index,
			    ip_show(&port->gid).text, port->mtu, port->state);
}

static const struct field port_fields[] = {
	FIELD(struct port, number),	 FIELD(struct port, mtu),	FIELD(struct port, lid),
	FIELD(struct port, sm_lid),	 FIELD(struct port, gid_index), FIELD(struct port, gbps),
	FIELD(struct port, prefix_bits), FIELD(struct port, needs_grh), { 0 },
};

/* A peer may leave these out. */
static const struct field port_texts[] = {
	FIELD(struct port, device),
	FIELD(struct port, state),
	FIELD(struct port, interface),
	FIELD(struct port, gid),
	FIELD(struct port, address),
	FIELD(struct port, adapter, .empty = EMPTY_OMITTED),
	FIELD(struct port, unusable, .empty = EMPTY_OMITTED),
	FIELD(struct port, card, .empty = EMPTY_OMITTED),
	{ 0 },
};

#define IDENTITY(member) FIELD(struct adapter_identity, member, .empty = EMPTY_OMITTED)
static const struct field identity_fields[] = {
	IDENTITY(pci), IDENTITY(board_id), IDENTITY(serial), IDENTITY(firmware), IDENTITY(node_guid), { 0 },
};

static const struct field inventory_fields[] = {
	FIELD(struct inventory, probes),
	FIELD(struct inventory, host),
	FIELD(struct inventory, machine),
	FIELD(struct inventory, provider),
	FIELD(struct inventory, driverless),
	FIELD(struct inventory, control),
	{ 0 },
};

json_t *port_for_finding(const struct port *port, const char *host)
{
	json_t *json = json_pack("{so so}", "host", text_to_json(host), "device",
				 text_to_json(port_name(port).text));

	return fields_to_json(json, identity_fields, &port->identity);
}

json_t *port_to_json(const struct port *port)
{
	json_t *json = fields_to_json(json_pack("{ss}", "link", link_names[port->link]), port_fields, port);

	fields_to_json(json, identity_fields, &port->identity);
	return fields_to_json(json, port_texts, port);
}

int port_from_json(struct port *port, json_t *json, struct error *err)
{
	int link = text_find(link_names, text_at(json, "link"));

	port->link = link;
	fields_from_json(port, port_texts, json);
	fields_from_json(&port->identity, identity_fields, json);
	if (link < 0 || !fields_from_json(port, port_fields, json) || (unsigned)port->prefix_bits > 128 ||
	    (link != LINK_IP && (port->mtu < 256 || port->mtu > 4096)))
		return fail(err, "protocol", NULL, "the peer described a port wrongly");
	return 0;
}

struct port *inventory_add(struct inventory *inventory, const struct port *port)
{
	if (inventory->port_count == MAX_PORTS)
		return NULL;
	return memcpy(&inventory->ports[inventory->port_count++], port, sizeof *port);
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

	for_each_port(port, inventory)
		json_array_append_new(ports, port_to_json(port));
	return fields_to_json(json_pack("{so so}", "cpus", cpus_to_json(&inventory->cpus), "ports", ports),
			      inventory_fields, inventory);
}

int inventory_from_json(struct inventory *inventory, json_t *json, struct error *err)
{
	const json_t *ports = json_object_get(json, "ports");

	fields_from_json(inventory, inventory_fields, json);
	cpus_from_json(&inventory->cpus, json_object_get(json, "cpus"));
	inventory->port_count = MIN(json_array_size(ports), MAX_PORTS);
	for (unsigned i = 0; i < inventory->port_count; i++)
		if (port_from_json(&inventory->ports[i], json_array_get(ports, i), err))
			return -1;
	return 0;
}

bool inventory_has_efa(const struct inventory *inventory)
{
	for_each_port(port, inventory)
		if (port->link == LINK_EFA)
			return true;
	return false;
}

void inventory_keep_efas(struct inventory *inventory)
{
	for (struct port *port = inventory->ports; port < inventory->ports + inventory->port_count; port++)
		if (port->link != LINK_EFA && port->link != LINK_IP)
			TEXT_COPY(port->unusable, PORT_LACKS_SRD);
}
