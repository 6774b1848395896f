/* SPDX-License-Identifier: BSD-2-Clause */
/* Lists every verbs port with each of its addresses. */
#include "transport/verbs/ports.h"

#include "host/adapters.h"
#include "host/sysfs.h"
#include "transport/transport.h"
#include "util/text.h"

#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GIDS = UINT16_MAX / sizeof(struct ibv_gid_entry) }; /* the kernel takes a 16-bit length */
enum { SPEED_NDR = 128 };

const char *port_state_name(enum ibv_port_state state)
{
	static const char *const names[] = { "unknown", "down", "initializing", "armed", "active", "active" };

	return names[state < ARRAY_SIZE(names) ? state : 0];
}

enum link_type link_of_gid(const struct ibv_context *context, const struct ibv_gid_entry *entry)
{
	if (context->device->transport_type == IBV_TRANSPORT_IWARP)
		return LINK_IWARP;
	if (context->device->transport_type == IBV_TRANSPORT_UNSPECIFIED)
		return LINK_EFA;
	if (entry->gid_type == IBV_GID_TYPE_ROCE_V2)
		return LINK_ROCE_V2;
	return entry->gid_type == IBV_GID_TYPE_ROCE_V1 ? LINK_ROCE_V1 : LINK_IB;
}

/* Both fields are single bits. The rates are those left after the line code. */
static double coded_gbps(const struct ibv_port_attr *attr)
{
	static const double widths[] = { 1, 4, 8, 12, 2, 0, 0, 0 };
	static const double infiniband[] = { 2, 4, 8, 10, 13.64, 25, 50, 100 };
	static const double ethernet[] = { 2.5, 5, 10, 10, 14, 25, 50, 100 };
	const double *rates = attr->link_layer == IBV_LINK_LAYER_ETHERNET ? ethernet : infiniband;

	if (!attr->active_width || !attr->active_speed)
		return 0;
	return widths[__builtin_ctz(attr->active_width)] * rates[__builtin_ctz(attr->active_speed)];
}

/* The speed of the port's own Ethernet interface, not of a bond or a VLAN on top of it; or 0. */
static double interface_gbps(const struct port *port, const struct ibv_gid_entry *gids, ssize_t gid_count)
{
	char name[IF_NAMESIZE];
	long long mbps = 0;

	for (const struct ibv_gid_entry *entry = gids; mbps <= 0 && entry < gids + gid_count; entry++)
		if (entry->port_num == (uint32_t)port->number && if_indextoname(entry->ndev_ifindex, name))
			mbps = sysfs_number(0, "class/infiniband/%s/device/net/%s/speed", port->device, name);
	return (double)MAX(mbps, 0) / 1000;
}

/*
 * irdma and bnxt_re have the kernel round an Ethernet speed to one of InfiniBand's, which in older
 * kernels makes 100 Gb/s of 50 and of 400. And active_speed stops at NDR, also on a faster link.
 */
static double line_gbps(const struct port *port, const struct ibv_port_attr *attr,
			const struct ibv_gid_entry *gids, ssize_t gid_count)
{
	double gbps = attr->link_layer == IBV_LINK_LAYER_ETHERNET ? interface_gbps(port, gids, gid_count) : 0;

	if (!gbps && attr->active_speed == SPEED_NDR)
		gbps = (double)sysfs_number(0, "class/infiniband/%s/ports/%d/rate", port->device,
					    port->number);
	return gbps ?: coded_gbps(attr);
}

/* Lists @port once for each address of its interface. */
static void add_per_address(struct inventory *inventory, struct port port)
{
	for (unsigned i = 0; i < inventory->port_count && inventory->ports[i].link == LINK_IP; i++) {
		if (strcmp(inventory->ports[i].interface, port.interface) == 0) {
			port.address = inventory->ports[i].address;
			port.prefix_bits = inventory->ports[i].prefix_bits;
			inventory_add(inventory, &port);
		}
	}
}

/*
 * A shared adapter also lists the GIDs of other network namespaces, whose interface indexes mean
 * something else here. So a GID is ours only if its interface has that address.
 */
static void add_roce_gid(struct inventory *inventory, struct port port)
{
	port.address = port.gid;
	port.prefix_bits = 64;
	for (const struct port *own = inventory->ports;
	     own < inventory->ports + inventory->port_count && own->link == LINK_IP; own++) {
		if (ip_equal(&own->address, &port.gid) && strcmp(own->interface, port.interface) == 0) {
			port.prefix_bits = own->prefix_bits;
			inventory_add(inventory, &port);
			return;
		}
	}
	if (interface_has_default_gid(port.interface, &port.gid))
		inventory_add(inventory, &port);
}

static void add_gid(struct inventory *inventory, struct port port, const struct ibv_gid_entry *entry)
{
	unsigned before = inventory->port_count;

	port.gid_index = (int)entry->gid_index;
	memcpy(&port.gid, entry->gid.raw, sizeof port.gid);
	if (entry->ndev_ifindex)
		if_indextoname(entry->ndev_ifindex, port.interface);
	if (port_is_roce(&port)) {
		add_roce_gid(inventory, port);
		return;
	}
	/* Older kernels, 6.1 among them, name no interface for iWARP, and none names its VLANs. */
	for (unsigned nth = 0; interface_of_gid(&port.gid, nth, port.interface); nth++)
		add_per_address(inventory, port);
	if (inventory->port_count == before)
		add_per_address(inventory, port);
	if (inventory->port_count == before)
		inventory_add(inventory, &port);
}

/* Other adapters may still serve, so it is listed with the reason. */
static void add_unusable(struct inventory *inventory, const char *name, int number, const char *what,
			 int cause)
{
	struct port port = { .state = "unusable", .number = number, .mtu = 256, .gid_index = -1 };

	TEXT_COPY(port.device, name);
	port.gbps = (double)sysfs_number(0, "class/infiniband/%s/ports/%d/rate", name, number);
	TEXT_COPY(port.unusable,
		  cause == ENOENT ? PORT_LACKS_NODE : FORMAT("cannot be %s: %s", what, strerror(cause)));
	inventory_add(inventory, &port);
}

static void add_port(struct inventory *inventory, struct ibv_context *context, uint8_t number,
		     const struct ibv_gid_entry *gids, ssize_t gid_count)
{
	unsigned before = inventory->port_count;
	struct ibv_port_attr attr;
	int cause = ibv_query_port(context, number, &attr);

	if (cause) {
		add_unusable(inventory, ibv_get_device_name(context->device), number, "asked about its port",
			     cause);
		return;
	}
	struct port port = {
		.link = attr.link_layer == IBV_LINK_LAYER_ETHERNET ? LINK_ROCE_V2 : LINK_IB,
		.number = number,
		.mtu = mtu_bytes(clamp(attr.active_mtu, IBV_MTU_256, IBV_MTU_4096)),
		.lid = attr.lid,
		.sm_lid = attr.sm_lid,
		.gid_index = -1,
		.needs_grh = (attr.flags & IBV_QPF_GRH_REQUIRED) != 0,
	};

	TEXT_COPY(port.device, ibv_get_device_name(context->device));
	TEXT_COPY(port.state, port_state_name(attr.state));
	port.gbps = line_gbps(&port, &attr, gids, gid_count);
	for (const struct ibv_gid_entry *entry = gids; entry < gids + gid_count; entry++) {
		struct port with_gid = port;

		with_gid.link = link_of_gid(context, entry);
		/* InfiniBand lists its unassigned GIDs too, as the subnet's prefix alone. */
		bool assigned = with_gid.link != LINK_IB || entry->gid.global.interface_id;

		if (entry->port_num == number && assigned)
			add_gid(inventory, with_gid, entry);
	}
	if (inventory->port_count == before)
		inventory_add(inventory, &port);
}

static void add_device(struct inventory *inventory, struct ibv_device *device, struct ibv_gid_entry *gids)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attr = { 0 };

	if (!context) {
		add_unusable(inventory, ibv_get_device_name(device), 1, "opened", errno);
		return;
	}
	ssize_t gid_count = ibv_query_gid_table(context, gids, MAX_GIDS, 0);
	int cause = gid_count < 0 ? (int)-gid_count : ibv_query_device(context, &attr);

	if (cause)
		add_unusable(inventory, ibv_get_device_name(device), 1, "queried", cause);
	for (unsigned number = 1; !cause && number <= attr.phys_port_cnt; number++)
		add_port(inventory, context, number, gids, gid_count);
	ibv_close_device(context);
}

/* An EFA has no reliable connections, and is left to libfabric unless verbs are asked for. */
static bool is_wanted(const struct ibv_device *device, const struct settings *settings)
{
	if (device->transport_type == IBV_TRANSPORT_UNSPECIFIED)
		return settings->verbs_only || settings_qp(settings)->needs_efa;
	return device->transport_type == IBV_TRANSPORT_IB || device->transport_type == IBV_TRANSPORT_IWARP;
}

void verbs_list_ports(struct inventory *inventory, const struct settings *settings)
{
	struct ibv_gid_entry *gids = calloc(MAX_GIDS, sizeof *gids);
	struct ibv_device **devices = gids ? ibv_get_device_list(NULL) : NULL;

	/* ENOSYS is a kernel without RDMA. */
	if (!devices && errno != ENOSYS)
		snprintf(inventory->driverless, sizeof inventory->driverless,
			 "the list of devices cannot be read: %m");

	for (struct ibv_device **device = devices; device && *device; device++)
		if (is_wanted(*device, settings))
			add_device(inventory, *device, gids);
	free(gids);
	if (devices)
		ibv_free_device_list(devices);
}
