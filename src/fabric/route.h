/* SPDX-License-Identifier: BSD-2-Clause */
/* Which switches and cables the traffic between two adapters crosses. */
#pragma once

#include "fabric/topology.h"

enum { ROUTE_MAX_SWITCHES = 32 };

/* What the traffic is sure to cross, in no set order. The two adapters' own cables are not listed. */
struct route {
	uint32_t switches[ROUTE_MAX_SWITCHES], switch_count;
	uint32_t ports[ROUTE_MAX_SWITCHES], port_count; /* those that it leaves by */
	bool whole;					/* it crosses nothing else */
};

/* Follows the switches' tables. Where they are missing or lead nowhere, it is as route_find_certain(). */
void route_find(const struct topology *topology, uint32_t from_adapter, uint32_t to_adapter,
		struct route *route);

/* Whether the tables lead from a switch to an adapter's leaf. */
bool route_is_in_tables(const struct topology *topology, uint32_t from_switch, uint32_t to_adapter);

/* Ignores the tables, and gives what all shortest paths share. Either adapter may be NO_INDEX. */
void route_find_certain(const struct topology *topology, uint32_t from_adapter, uint32_t to_adapter,
			struct route *route);

/* The fewest cables between two switches, or NO_INDEX. It is quickest when @from varies least. */
uint32_t switch_distance(const struct topology *topology, uint32_t from, uint32_t to);

static inline uint32_t adapter_leaf(const struct topology *topology, uint32_t adapter)
{
	return adapter == NO_INDEX ? NO_INDEX : topology->adapters[adapter].leaf;
}
