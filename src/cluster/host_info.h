/* SPDX-License-Identifier: BSD-2-Clause */
/* What a rank tells rank 0 about its host. */
#pragma once

#include "host/port.h"

/* Ports of one kind make one fabric. */
struct port_kind {
	char link[32]; /* InfiniBand, Ethernet, or for libfabric fi:PROVIDER */
	double gbps;
};

struct host_port {
	char name[112];
	struct port_kind kind;
	bool usable;
	char fault[96]; /* why it is not */
	char interface[16];
	bool roce;
	char guid[20]; /* on InfiniBand, as 0x and 16 digits; otherwise empty */
	int lid;
};

/* The little of an inventory that rank 0 keeps for each of thousands of hosts. */
struct host_info {
	char host[72], machine[40], driverless[160]; /* as in struct inventory */
	char address[INET6_ADDRSTRLEN];
	char topology_addr[256]; /* its switches and its name, as Slurm gives them */
	uint32_t cpus;		 /* that the rank can keep busy */
	size_t port_count;
	struct host_port *ports; /* of adapters; the owner frees it */
};

#define for_each_host_port(port, info)                                                                       \
	for (const struct host_port *port = (info)->ports; port < (info)->ports + (info)->port_count; port++)

json_t *host_info_to_json(const struct inventory *inventory);
void host_info_from_json(struct host_info *info, json_t *json);
