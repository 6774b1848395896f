/* SPDX-License-Identifier: BSD-2-Clause */
/* A fabric as a file describes it: switches, the cables between them, adapters and routes. */
#pragma once

#include "util/error.h"

enum { TOPOLOGY_MAX_SWITCHES = 8192, TOPOLOGY_MAX_ADAPTERS = 262144, TOPOLOGY_MAX_CABLES = 262144 };
enum { PORT_NAME_BYTES = 40, NODE_NAME_BYTES = 256 };

/* In place of the index of a switch, a port or an adapter. */
#define NO_INDEX UINT32_MAX

struct cable_rate {
	float gbps;    /* 0 if the file does not say */
	char text[16]; /* 4xNDR, or 400G */
};

struct fabric_switch {
	char *name;
	uint64_t guid;	   /* 0 if the file has none */
	uint32_t tier;	   /* 1 for a leaf; 0 if no host is behind it */
	uint32_t adapters; /* those of hosts */
	uint32_t *ports;   /* those with a cable to another switch */
	uint32_t port_count;
	uint8_t *routes; /* for each adapter, 1 + a place in @ports, or 0; NULL if it has none */
};

/*
 * One end of a cable between two switches. Cable N has the ports 2N and 2N + 1. A port also stands for
 * the direction of its cable in which it sends.
 */
struct switch_port {
	uint32_t owner;
	char name[PORT_NAME_BYTES]; /* 21, or swp21; empty if the file has no ports */
	struct cable_rate rate;
};

/* One port of an adapter, and its cable. */
struct fabric_adapter {
	char *name;
	char *host, *device; /* empty where the file does not tell */
	uint64_t guid;	     /* the port's, or 0 */
	uint32_t lid, model;
	bool in_switch; /* such as an aggregation node */
	uint32_t leaf;	/* NO_INDEX if it is not cabled to a switch */
	char leaf_port[PORT_NAME_BYTES];
	struct cable_rate rate;
};

/* Start one zeroed. An empty one is valid: nothing joins to it. */
struct topology {
	const char *format; /* ibnetdiscover, slurm or csv */
	bool logical;	    /* Slurm's: it has no rails, and a cable stands for all of a switch's uplinks */
	bool has_guids, has_routes;
	struct fabric_switch *switches;
	struct switch_port *ports;
	struct fabric_adapter *adapters;
	uint32_t switch_count, port_count, adapter_count;
	uint32_t host_count, tiers;

	json_t *index;		      /* from GUIDs, names and ports to indices */
	json_t *hosts;		      /* see topology_host() */
	struct shortest_step **trees; /* route.c fills it on demand, so one thread only may ask for paths */
};

static inline uint32_t port_peer(uint32_t port)
{
	return port ^ 1;
}

/* The switch at the other end of @port's cable. */
static inline uint32_t port_far_switch(const struct topology *topology, uint32_t port)
{
	return topology->ports[port_peer(port)].owner;
}

void topology_close(struct topology *topology);

/* These return NO_INDEX if there is none. */
uint32_t topology_switch_by_guid(const struct topology *topology, uint64_t guid);
uint32_t topology_switch_by_name(const struct topology *topology, const char *name); /* if it has no GUID */
uint32_t topology_adapter_by_guid(const struct topology *topology, uint64_t guid);

/* The indices of a host's adapters as an array, or NULL. Letter case and the domain do not matter. */
const json_t *topology_host(const struct topology *topology, const char *host);

/* One name for a device, however the host describes it: HCA-6 is mlx5_5. */
struct device_name {
	char text[64];
};

struct device_name device_name_of(const char *device);

/* "leaf3 port 21", or "leaf3" if @port is empty. */
struct place_name {
	char text[NODE_NAME_BYTES + PORT_NAME_BYTES + 8];
};

struct place_name place_name_of(const struct topology *topology, uint32_t owner, const char *port);

static inline struct place_name port_place_name(const struct topology *topology, uint32_t port)
{
	return place_name_of(topology, topology->ports[port].owner, topology->ports[port].name);
}

/*
 * For the readers. A switch or an adapter is known by its GUID or, if that is 0, by its name. The first two
 * add it unless it is known, and give its index. All fail past a limit, or if a port gets two cables.
 */
int topology_add_switch(struct topology *topology, uint64_t guid, const char *name, uint32_t *index,
			struct error *err);
int topology_add_adapter(struct topology *topology, const struct fabric_adapter *adapter, uint32_t *index,
			 struct error *err);
int topology_add_cable(struct topology *topology, const struct switch_port *one,
		       const struct switch_port *other, struct error *err);

/* After the last of those: lists each switch's ports and each host's adapters, and finds the tiers. */
void topology_finish(struct topology *topology);
