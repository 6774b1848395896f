/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel knows of this host's adapters and network interfaces. */
#include "host/adapters.h"

#include "host/sysfs.h"
#include "model/text.h"

#include <ifaddrs.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <string.h>

enum {
	IPOIB_GUID_AT = 12,
	GUID_BYTES = 8,
	PCI_CLASS_INFINIBAND = 0x0207,
	PCI_CLASS_SERIAL_INFINIBAND = 0x0c06
};

static int prefix_bits(const struct sockaddr *netmask)
{
	struct in6_addr mask = ip_from_socket(netmask);
	int bits = netmask && netmask->sa_family == AF_INET ? 96 : 0;

	for (int word = bits / 32; word < 4; word++)
		bits += __builtin_popcount(mask.s6_addr32[word]);
	return bits;
}

void interfaces_list(struct inventory *inventory)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return;
	for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
		struct in6_addr address = ip_from_socket(at->ifa_addr);
		struct port *port = ip_is_set(&address) ? inventory_add(inventory) : NULL;

		if (!port)
			continue;
		port->link = LINK_IP;
		port->address = address;
		port->prefix_bits = prefix_bits(at->ifa_netmask);
		TEXT_COPY(port->interface, at->ifa_name);
		port->interface[strcspn(port->interface, ":")] = '\0'; /* eth0:1 is a label on eth0 */
		TEXT_COPY(port->state, at->ifa_flags & IFF_RUNNING ? "active" : "down");
	}
	freeifaddrs(all);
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
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *at = all; at && !found; at = at->ifa_next) {
		const struct sockaddr_ll *link = (const struct sockaddr_ll *)at->ifa_addr;

		found = link && link->sll_family == AF_PACKET && has_gid(link, gid) && nth-- == 0;
		if (found)
			text_copy(name, IFNAMSIZ, at->ifa_name);
	}
	freeifaddrs(all);
	return found;
}

static void note_pci_adapter(const char *slot, void *context)
{
	struct inventory *inventory = context;
	long long class = sysfs_number(0, "bus/pci/devices/%s/class", slot) >> 8;

	if ((class == PCI_CLASS_INFINIBAND || class == PCI_CLASS_SERIAL_INFINIBAND) &&
	    !*inventory->driverless)
		snprintf(inventory->driverless, sizeof inventory->driverless,
			 "PCI device %s has no RDMA driver", slot);
}

void adapters_without_verbs(struct inventory *inventory)
{
	static const struct {
		const char *pattern, *provider;
	} own_providers[] = {
		{ "bus/pci/drivers/efa/*:*", "efa" },
		{ "class/cxi/*", "cxi" },
		{ "bus/pci/drivers/hfi1/*:*", "opx" },
	};
	/* An Ethernet driver offers its RDMA half as an auxiliary device, whether or not that gets a driver.
	 */
	static const char *const undriven[] = { "class/infiniband/*", "bus/auxiliary/devices/*.rdma.*",
						"bus/auxiliary/devices/*.roce.*",
						"bus/auxiliary/devices/*.iwarp.*" };
	char name[64];

	for (size_t i = 0; i < ARRAY_SIZE(own_providers); i++) {
		if (sysfs_first(own_providers[i].pattern, name, sizeof name)) {
			TEXT_COPY(inventory->provider, own_providers[i].provider);
			return;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(undriven) && !*inventory->driverless; i++)
		if (sysfs_first(undriven[i], name, sizeof name))
			snprintf(inventory->driverless, sizeof inventory->driverless,
				 "%s has no verbs driver", name);
	sysfs_each("bus/pci/devices/*", note_pci_adapter, inventory);
}

int adapter_node(const struct port *port)
{
	if (port->link == LINK_IP)
		return (int)sysfs_number(-1, "class/net/%s/device/numa_node", port->interface);
	return (int)sysfs_number(-1, "class/infiniband/%s/device/numa_node", port->device);
}
