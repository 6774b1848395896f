/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel knows of this host's adapters and network interfaces. */
#include "host/adapters.h"

#include "host/sysfs.h"
#include "util/text.h"

#include <limits.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	IPOIB_GUID_AT = 12,
	GUID_BYTES = 8,
	PCI_CLASS_INFINIBAND = 0x0207,
	PCI_CLASS_SERIAL_INFINIBAND = 0x0c06
};

void interfaces_list(struct inventory *inventory)
{
	for_each_ifaddr(at) {
		struct port port = { .link = LINK_IP,
				     .address = ip_from_socket(at->ifa_addr),
				     .prefix_bits = ip_prefix_bits(at->ifa_netmask) };

		TEXT_COPY(port.interface, at->ifa_name);
		port.interface[strcspn(port.interface, ":")] = '\0'; /* eth0:1 is a label on eth0 */
		TEXT_COPY(port.state, at->ifa_flags & IFF_RUNNING ? "active" : "down");
		if (ip_is_set(&port.address))
			inventory_add(inventory, &port);
	}
}

static bool has_gid(const struct sockaddr_ll *link, const struct in6_addr *gid)
{
	/* IPoIB's 20-byte address runs on past sll_addr's declared length, and ends in the GID. */
	const char *address = (const char *)link + offsetof(struct sockaddr_ll, sll_addr);
	struct in6_addr padded = { 0 };

	if (link->sll_hatype == ARPHRD_INFINIBAND)
		return memcmp(address + IPOIB_GUID_AT, gid->s6_addr + GUID_BYTES, GUID_BYTES) == 0;
	/* An iWARP port's GID is its Ethernet address. */
	memcpy(&padded, address, ETH_ALEN);
	return link->sll_hatype == ARPHRD_ETHER && ip_equal(&padded, gid);
}

bool interface_of_gid(const struct in6_addr *gid, unsigned nth, char name[16])
{
	for_each_ifaddr(at) {
		const struct sockaddr_ll *link = (const struct sockaddr_ll *)at->ifa_addr;

		if (link && link->sll_family == AF_PACKET && has_gid(link, gid) && nth-- == 0) {
			text_copy(name, IFNAMSIZ, at->ifa_name);
			return true;
		}
	}
	return false;
}

/* The kernel makes a port's default GID from its interface's Ethernet address, whether or not IPv6 is on. */
static bool is_default_gid(const struct sockaddr_ll *link, const struct in6_addr *gid)
{
	if (!ip_is_link_local(gid))
		return false;
	return link->sll_hatype != ARPHRD_ETHER || (memcmp(link->sll_addr + 1, gid->s6_addr + 9, 2) == 0 &&
						    memcmp(link->sll_addr + 3, gid->s6_addr + 13, 3) == 0);
}

bool interface_has_default_gid(const char *interface, const struct in6_addr *gid)
{
	for_each_ifaddr(at)
		if (at->ifa_addr && at->ifa_addr->sa_family == AF_PACKET &&
		    strcmp(at->ifa_name, interface) == 0 &&
		    is_default_gid((const struct sockaddr_ll *)at->ifa_addr, gid))
			return true;
	return false;
}

static bool is_infiniband_adapter(const char *slot)
{
	long long class = sysfs_number(0, "bus/pci/devices/%s/class", slot) >> 8;

	return class == PCI_CLASS_INFINIBAND || class == PCI_CLASS_SERIAL_INFINIBAND;
}

/* For a host that has no RDMA device at all. */
static void find_driverless(struct inventory *inventory)
{
	/* An Ethernet driver offers its RDMA half as an auxiliary device, whether or not that gets a driver.
	 */
	static const char *const undriven[] = { "bus/auxiliary/devices/*.rdma.*",
						"bus/auxiliary/devices/*.roce.*",
						"bus/auxiliary/devices/*.iwarp.*", "bus/pci/drivers/efa/*:*",
						"bus/pci/drivers/hfi1/*:*" };
	char name[64];

	for (size_t i = 0; i < ARRAY_SIZE(undriven) && !*inventory->driverless; i++)
		if (sysfs_first(undriven[i], name, sizeof name))
			snprintf(inventory->driverless, sizeof inventory->driverless,
				 "%s has no verbs driver", name);
	for_each_in_sysfs(slot, "bus/pci/devices/*")
		if (!*inventory->driverless && is_infiniband_adapter(slot.name))
			snprintf(inventory->driverless, sizeof inventory->driverless,
				 "PCI device %s has no RDMA driver", slot.name);
}

static void add_for_libfabric(struct inventory *inventory, struct port port, const char *provider,
			      const char *name, const char *domain_suffix)
{
	port.link = LINK_IP;
	TEXT_COPY(port.adapter, name);
	snprintf(port.device, sizeof port.device, "fi:%s/%s%s", provider, port.adapter, domain_suffix);
	inventory_add(inventory, &port);
	if (!*inventory->provider)
		TEXT_COPY(inventory->provider, provider);
}

/* Port 1 of a device, as far as sysfs tells. */
static struct port read_port(const char *name)
{
	struct port port = { .number = 1, .mtu = 256, .gid_index = -1 };
	char text[64];

	TEXT_COPY(port.device, name);
	sysfs_text(text, sizeof text, "class/infiniband/%s/ports/1/link_layer", name);
	port.link = strcmp(text, "Ethernet") == 0 ? LINK_ROCE_V2 : LINK_IB;
	sysfs_text(text, sizeof text, "class/infiniband/%s/ports/1/rate", name);
	port.gbps = strtod(text, NULL);
	sysfs_text(text, sizeof text, "class/infiniband/%s/ports/1/state", name);
	TEXT_COPY(port.state, strstr(text, "ACTIVE") ? "active" : "down");
	return port;
}

static void mark_unusable(struct port *port)
{
	char node[32];
	bool has_node =
		sysfs_first(FORMAT("class/infiniband/%s/device/infiniband_verbs/uverbs*", port->device), node,
			    sizeof node);

	TEXT_COPY(port->state, "unusable");
	if (has_node && access(FORMAT("/dev/infiniband/%s", node), F_OK) == 0)
		TEXT_COPY(port->unusable, "has no verbs driver");
	else
		TEXT_COPY(port->unusable, PORT_LACKS_NODE);
}

static bool is_listed(const struct inventory *inventory, const char *name)
{
	for_each_port(port, inventory)
		if (strcmp(port->device, name) == 0)
			return true;
	return false;
}

static void add_rdma_device(struct inventory *inventory, const char *name, bool with_verbs,
			    bool (*is_offered)(const char *name))
{
	struct port port = read_port(name);
	char driver[32];

	sysfs_link(FORMAT("class/infiniband/%s/device/driver", name), driver, sizeof driver);
	if (strcmp(driver, "hfi1") == 0) {
		add_for_libfabric(inventory, port, "opx", name, "");
	} else if (strcmp(driver, "efa") == 0 && !is_listed(inventory, name)) {
		if (!is_offered(name))
			mark_unusable(&port);
		add_for_libfabric(inventory, port, "efa", name, "-rdm");
	} else if (with_verbs && !is_listed(inventory, name)) {
		mark_unusable(&port);
		inventory_add(inventory, &port);
	}
}

/* A Slingshot adapter's link is that of its Ethernet interface. */
static void add_cxi_device(struct inventory *inventory, const char *name)
{
	struct port port = { .number = 1, .gid_index = -1 };
	char state[16];

	sysfs_first(FORMAT("class/cxi/%s/device/net/*", name), port.interface, sizeof port.interface);
	sysfs_text(state, sizeof state, "class/net/%s/operstate", port.interface);
	TEXT_COPY(port.state, strcmp(state, "down") == 0 ? "down" : "active");
	long long mbps = sysfs_number(0, "class/net/%s/speed", port.interface);

	port.gbps = (double)MAX(mbps, 0) / 1000;
	add_for_libfabric(inventory, port, "cxi", name, "");
}

void adapters_list(struct inventory *inventory, bool with_verbs, bool (*is_offered)(const char *name))
{
	for_each_in_sysfs(device, "class/infiniband/*")
		add_rdma_device(inventory, device.name, with_verbs, is_offered);
	for_each_in_sysfs(device, "class/cxi/*")
		add_cxi_device(inventory, device.name);
	if (with_verbs &&
	    (!inventory->port_count || port_is_interface(&inventory->ports[inventory->port_count - 1])))
		find_driverless(inventory);
}

const char *adapter_name(const struct port *port)
{
	return *port->adapter ? port->adapter : port->device;
}

const char *adapter_folder(const struct port *port, char folder[FORMAT_BYTES])
{
	char found[64];

	if (port_is_interface(port))
		return text_format(folder, FORMAT_BYTES, "class/net/%s/device", port->interface);
	bool is_cxi = sysfs_first(FORMAT("class/cxi/%s", adapter_name(port)), found, sizeof found);

	return text_format(folder, FORMAT_BYTES, "class/%s/%s/device", is_cxi ? "cxi" : "infiniband",
			   adapter_name(port));
}

int adapter_node(const struct port *port)
{
	char folder[FORMAT_BYTES];

	return (int)sysfs_number(-1, "%s/numa_node", adapter_folder(port, folder));
}

/* A subfunction is a folder inside its PCI function's. */
void adapter_pci(const struct port *port, char pci[PCI_TEXT_BYTES])
{
	char folder[FORMAT_BYTES], path[PATH_MAX];

	*pci = '\0';
	if (!realpath(SYSFS_PATH("%s", adapter_folder(port, folder)), path))
		return;
	for (char *slash; (slash = strrchr(path, '/')) && !pci_parse(pci, slash + 1);)
		*slash = '\0';
}

double adapter_active_gbps(const char *name)
{
	struct port port = read_port(name);

	return port_is_active(&port) ? port.gbps : 0;
}

bool adapter_interface(const struct port *port, char name[16])
{
	char folder[FORMAT_BYTES];

	*name = '\0';
	adapter_folder(port, folder);
	for_each_in_sysfs(interface, FORMAT("%s/net/*", folder))
		if (!*name || strcmp(interface.name, port->interface) == 0)
			text_copy(name, IFNAMSIZ, interface.name);
	return *name;
}
