/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel knows of this host's adapters and network interfaces. */
#pragma once

#include "model/port.h"

/* Adds a LINK_IP port for each address of each interface. */
void interfaces_list(struct inventory *inventory);

/* The IPoIB or iWARP interfaces of the port that has @gid; returns false when there is no @nth. */
bool interface_of_gid(const struct in6_addr *gid, unsigned nth, char name[16]);

/* For a host where verbs found no device: notes an adapter that needs libfabric, or has no driver. */
void adapters_without_verbs(struct inventory *inventory);

/* The NUMA node that @port is attached to, or -1. */
int adapter_node(const struct port *port);
