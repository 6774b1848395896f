/* SPDX-License-Identifier: BSD-2-Clause */
/* What a host offers as ways into a fabric. Each end sends the other its inventory. */
#pragma once

#include "config/option.h"
#include "result/facts.h"
#include "util/ip.h"

enum link_type {
	LINK_IB,
	LINK_ROCE_V1,
	LINK_ROCE_V2,
	LINK_IWARP,
	LINK_EFA,
	LINK_IP /* no verbs: for libfabric */
};

extern const char *const link_names[];

/*
 * A port with one of its addresses: a port with three GIDs is listed three times. A LINK_IP entry is
 * an adapter that needs libfabric if it has @adapter, and otherwise a network interface.
 */
struct port {
	char device[96]; /* mlx5_0 or fi:efa/DOMAIN; for an interface, fi:PROVIDER once it is chosen */
	char state[16];	 /* "active", "down", ... */
	char interface[16];
	enum link_type link;
	int number, mtu, lid, sm_lid, gid_index;
	bool needs_grh;
	double gbps; /* 0 if unknown */
	struct in6_addr gid, address;
	int prefix_bits;   /* of the address's subnet, out of 128 */
	char adapter[64];  /* for libfabric, the adapter's name in sysfs: rdmap16s0, cxi0, hfi1_0; or "" */
	char unusable[96]; /* why this process cannot open the adapter, as in "has no device node"; or "" */

	/* Only for --device all and the doctor. */
	struct adapter_identity identity;
	char card[24]; /* the system image GUID; or "" */
};

/* In `unusable`, of a sound port that only the QP type rules out, or that a container was not given. */
#define PORT_LACKS_SRD "has no SRD queue pairs"
#define PORT_LACKS_NODE "has no device node in /dev/infiniband"

enum { MAX_PORTS = 1024 };

struct inventory {
	char host[72];
	char machine[40];	 /* equal when two ends share CPUs */
	char provider[16];	 /* that of the first adapter that needs libfabric */
	char driverless[160];	 /* an adapter that has no entry in @ports, and why */
	bool probes;		 /* this end can probe ports before they are chosen */
	struct in6_addr control; /* this host's address on the control connection */
	struct list cpus;	 /* where this end may run, if that is only a few CPUs */
	unsigned port_count;
	struct port ports[MAX_PORTS];
};

#define for_each_port(entry, inventory)                                                                      \
	for (const struct port *entry = (inventory)->ports;                                                  \
	     entry < (inventory)->ports + (inventory)->port_count; entry++)

struct port_name {
	char text[112];
};

bool port_is_active(const struct port *port);
bool port_is_interface(const struct port *port);
bool port_is_roce(const struct port *port);

/* Whether two entries of one inventory are of one port. */
bool port_is_same(const struct port *a, const struct port *b);

/*
 * The line rate by which ports are ranked. An adapter that needs libfabric is never a management
 * port, so it comes first if its rate is unknown, and port_outranks() lets it win a tie.
 */
double port_rank_gbps(const struct port *port);
bool port_outranks(const struct port *a, const struct port *b);

/* What --device calls it: mlx5_0:1 or fi:efa/rdmap16s0-rdm. */
struct port_name port_name(const struct port *port);

/* Adds "mlx5_0:1 (GID 3 192.0.2.1, MTU 4096, active)" to the string in @text. */
void port_describe(const struct port *port, char *text, size_t room);

/* An entry of a finding's `adapters`: what the vendor of @port, which is on @host, asks for. */
json_t *port_for_finding(const struct port *port, const char *host);

json_t *port_to_json(const struct port *port);
int port_from_json(struct port *port, json_t *json, struct error *err);

/* Adds a copy of @port and returns it, or NULL if the list is full. */
struct port *inventory_add(struct inventory *inventory, const struct port *port);

json_t *inventory_to_json(const struct inventory *inventory);
int inventory_from_json(struct inventory *inventory, json_t *json, struct error *err);

json_t *cpus_to_json(const struct list *cpus);
void cpus_from_json(struct list *cpus, const json_t *json);

/* As a verbs device. */
bool inventory_has_efa(const struct inventory *inventory);

/* Marks every other verbs port with PORT_LACKS_SRD. */
void inventory_keep_efas(struct inventory *inventory);
