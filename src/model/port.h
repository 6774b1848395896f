/* SPDX-License-Identifier: BSD-2-Clause */
/* What a host offers as ways into a fabric. Each end sends the other its inventory. */
#pragma once

#include "model/ip.h"
#include "model/option.h"

enum link { LINK_IB, LINK_ROCE_V1, LINK_ROCE_V2, LINK_IWARP, LINK_IP /* no verbs: for libfabric */ };

extern const char *const link_names[];

/* A port with one of its addresses: a port with three GIDs is listed three times. */
struct port {
	char device[96]; /* mlx5_0, or fi:PROVIDER once chosen for libfabric */
	char state[16];	 /* "active", "down", ... */
	char interface[16];
	enum link link;
	int number, mtu, lid, sm_lid, gid_index;
	int needs_grh;
	double gbps; /* 0 if unknown */
	struct in6_addr gid, address;
	int prefix_bits;  /* of the address's subnet, out of 128 */
	char adapter[64]; /* for libfabric, the adapter's name in sysfs: rdmap16s0, cxi0, hfi1_0; or "" */
};

enum { MAX_PORTS = 1024 };

struct inventory {
	char host[72];
	char machine[40];	 /* equal when two ends share processors */
	char provider[16];	 /* the libfabric provider of an adapter that verbs cannot drive */
	char driverless[160];	 /* an adapter that nothing drives, and why */
	struct in6_addr control; /* this host's address on the control connection */
	struct list cpus;	 /* where this end may run, if that is only a few processors */
	unsigned port_count;
	struct port ports[MAX_PORTS];
};

bool port_is_active(const struct port *port);

/* Adds "mlx5_0:1 (GID 3 192.0.2.1, MTU 4096, active)" to the string in @text. */
void port_describe(const struct port *port, char *text, size_t room);

json_t *port_to_json(const struct port *port);
int port_from_json(struct port *port, json_t *json, struct error *err);

/* A zeroed entry at the end of the list, or NULL if it is full. */
struct port *inventory_add(struct inventory *inventory);

json_t *inventory_to_json(const struct inventory *inventory);
int inventory_from_json(struct inventory *inventory, json_t *json, struct error *err);

json_t *cpus_to_json(const struct list *cpus);
void cpus_from_json(struct list *cpus, const json_t *json);
