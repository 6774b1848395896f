/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel knows of this host's adapters and network interfaces. */
#pragma once

#include "host/pcie_tree.h"
#include "host/port.h"
#include "util/text.h"

/* Adds a LINK_IP port for each address of each interface. */
void interfaces_list(struct inventory *inventory);

/* The IPoIB or iWARP interfaces of the port that has @gid; returns false when there is no @nth. */
bool interface_of_gid(const struct in6_addr *gid, unsigned nth, char name[16]);

/* Whether @gid is the link-local one that RoCE makes for @interface. */
bool interface_has_default_gid(const char *interface, const struct in6_addr *gid);

/*
 * After the verbs ports have been listed, adds the adapters that need libfabric and, @with_verbs, those that
 * sysfs has and verbs did not give. @is_offered says whether libibverbs lists a device.
 */
void adapters_list(struct inventory *inventory, bool with_verbs, bool (*is_offered)(const char *name));

/* The NUMA node that @port is attached to, or -1. */
int adapter_node(const struct port *port);

/* What sysfs calls the adapter of @port. */
const char *adapter_name(const struct port *port);

/* The folder in sysfs of its device. Returns @folder. */
const char *adapter_folder(const struct port *port, char folder[FORMAT_BYTES]);

/* Its own network interface, and not a VLAN or a bond on top of that. Returns false if it has none here. */
bool adapter_interface(const struct port *port, char name[16]);

/* Its PCI address, or "". */
void adapter_pci(const struct port *port, char pci[PCI_TEXT_BYTES]);

/* The line rate of the first port of the adapter @name, or 0 unless that is active. */
double adapter_active_gbps(const char *name);
