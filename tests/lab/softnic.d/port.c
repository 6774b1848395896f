/* SPDX-License-Identifier: BSD-2-Clause */
/* A port as the made-up sysfs tree describes it, and which other ports it can reach. */
#include "softnic.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FULL_MEMBER = 0x8000, STATE_FRESH_NS = 1000000, VENDOR_MELLANOX = 0x2c9, VENDOR_AMAZON = 0x1d0f };

static bool find_adapter(const char *uverbs, char *path, size_t room)
{
	const char *root = getenv("SYSFS_PATH") ?: "";
	char name[IBV_SYSFS_NAME_MAX];

	if (!sysfs_text(name, sizeof name, "%s/class/infiniband_verbs/%s/ibdev", root, uverbs))
		return false;
	snprintf(path, room, "%s/class/infiniband/%s", root, name);
	return true;
}

bool port_has_node(const char *uverbs)
{
	char path[PATH_MAX];

	return find_adapter(uverbs, path, sizeof path) && sysfs_number(0, "%s/softnic/node", path);
}

static void read_limits(struct port *port)
{
#define LIMIT(name, otherwise) port->limits.name = sysfs_number(otherwise, "%s/softnic/" #name, port->path)
	LIMIT(max_msg_sz, port->is_efa ? 8928 : 1 << 30);
	LIMIT(max_cqe, port->is_efa ? 32768 : (1 << 22) - 1);
	LIMIT(active_mtu, IBV_MTU_4096);
	LIMIT(vendor_id, port->is_efa ? VENDOR_AMAZON : VENDOR_MELLANOX);
	LIMIT(part_id, port->is_efa ? 0xefa2 : 4129);
	LIMIT(granted_inline, UINT32_MAX);
	LIMIT(last_byte_first, 0);
	LIMIT(clock_khz, 0);
	LIMIT(flip_at, 0);
	LIMIT(fail_at, 0);
	LIMIT(fail_status, IBV_WC_RETRY_EXC_ERR);
	LIMIT(exact, false);
	if (port->is_efa && port->limits.exact)
		die("only mlx5 can be exact");
	LIMIT(max_inline, UINT32_MAX);
	LIMIT(max_send_wr, UINT32_MAX);
}

static void read_gids(struct port *port)
{
	char text[64];
	uint32_t n;

	for (n = 0; n < MAX_GIDS && sysfs_text(text, sizeof text, "%s/ports/1/gids/%u", port->path, n); n++) {
		struct ibv_gid_entry *entry = &port->gids[n];

		*entry = (struct ibv_gid_entry){ .gid_index = n, .port_num = 1, .gid_type = IBV_GID_TYPE_IB };
		inet_pton(AF_INET6, text, entry->gid.raw);
		if (port->link_layer != IBV_LINK_LAYER_ETHERNET)
			continue;
		sysfs_text(text, sizeof text, "%s/ports/1/gid_attrs/types/%u", port->path, n);
		entry->gid_type = strcmp(text, "RoCE v2") == 0 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
		entry->ndev_ifindex = sysfs_number(0, "%s/softnic/ifindex/%u", port->path, n);
	}
	port->gid_count = n;
}

static void read_pkeys(struct port *port)
{
	for (port->pkey_count = 0; port->pkey_count < MAX_PKEYS; port->pkey_count++) {
		uint32_t pkey = sysfs_number(UINT32_MAX, "%s/ports/1/pkeys/%u", port->path, port->pkey_count);

		if (pkey == UINT32_MAX)
			break;
		port->pkeys[port->pkey_count] = pkey;
	}
}

struct port *port_load(const char *uverbs)
{
	char path[sizeof fabric->ports->path], link_layer[32] = "";

	if (!find_adapter(uverbs, path, sizeof path))
		die("%s is not in the sysfs tree", uverbs);
	struct port *port = &fabric->ports[sysfs_number(0, "%s/softnic/id", path) % MAX_PORTS];

	memcpy(port->path, path, sizeof path);
	sysfs_text(port->subnet, sizeof port->subnet, "%s/softnic/subnet", path);
	sysfs_text(link_layer, sizeof link_layer, "%s/ports/1/link_layer", path);
	if (strcmp(link_layer, "InfiniBand") == 0)
		port->link_layer = IBV_LINK_LAYER_INFINIBAND;
	else if (strcmp(link_layer, "Ethernet") == 0)
		port->link_layer = IBV_LINK_LAYER_ETHERNET;
	port->is_efa = sysfs_number(0, "%s/device/vendor", path) == VENDOR_AMAZON;
	port->speed = sysfs_number(0, "%s/softnic/active_speed", path);
	port->width = sysfs_number(0, "%s/softnic/active_width", path);
	port->lid = sysfs_number(0, "%s/ports/1/lid", path);
	port->sm_lid = sysfs_number(0, "%s/ports/1/sm_lid", path);
	port_read_state(port);
	read_gids(port);
	read_pkeys(port);
	read_limits(port);
	return port;
}

/* A file that is being written is empty for a moment, and then the state stays. */
void port_read_state(struct port *port)
{
	port->state = sysfs_number(port->state, "%s/ports/1/state", port->path);
	port->state_read_ns = now_ns();
}

bool port_is_active(struct port *port)
{
	if (now_ns() - port->state_read_ns > STATE_FRESH_NS)
		port_read_state(port);
	return port->state == IBV_PORT_ACTIVE;
}

bool port_has_gid(const struct port *port, const uint8_t *gid)
{
	for (uint32_t i = 0; i < port->gid_count; i++)
		if (memcmp(port->gids[i].gid.raw, gid, sizeof(union ibv_gid)) == 0)
			return true;
	return false;
}

/* Two limited members of a partition cannot talk. */
static bool share_partition(uint16_t one, uint16_t other)
{
	return (one | FULL_MEMBER) == (other | FULL_MEMBER) && (one | other) & FULL_MEMBER;
}

/* Whether a packet that @from addresses to @dest gets to the port of @to, and is let in. */
bool port_reaches(const struct qp *from, const struct ib_uverbs_qp_dest *dest, const struct qp *to)
{
	struct port *here = port_of(&from->object), *there = port_of(&to->object);

	if (!port_is_active(here) || !port_is_active(there))
		return false;
	if (here->link_layer != there->link_layer || strcmp(here->subnet, there->subnet) != 0)
		return false;
	if (here->link_layer == IBV_LINK_LAYER_INFINIBAND && dest->dlid != there->lid)
		return false;
	if (dest->is_global && !port_has_gid(there, dest->dgid))
		return false;
	return share_partition(here->pkeys[from->attr.pkey_index], there->pkeys[to->attr.pkey_index]);
}
