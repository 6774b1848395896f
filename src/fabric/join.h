/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a result's ends in a topology. */
#pragma once

#include "fabric/topology.h"

enum { FABRIC_MAX_RAILS = 256 };

/* One host on one rail. Links run between ends of the same rail. */
struct fabric_end {
	uint32_t adapter; /* NO_INDEX if the topology does not have it */
	uint32_t rail;
	uint32_t group;
};

/* The ends of one rail on one leaf. With routes by destination, they all take the same paths. */
struct leaf_group {
	uint32_t rail, leaf;		 /* @leaf is NO_INDEX for those that did not join */
	uint32_t first, count;		 /* in the fabric's @by_leaf */
	uint32_t rail_first, rail_count; /* the same for all of its rail */
};

/* A topology, and where the ends of a result are in it. */
struct fabric {
	const struct topology *topology;
	struct fabric_end *ends; /* as the result's */
	uint32_t end_count, rail_count;
	uint32_t *by_leaf; /* the ends, by rail and then by leaf */
	struct leaf_group *groups;
	uint32_t group_count;
};

/*
 * Joins the JSON array @ends, each with "host", "rail" and perhaps "port_guid", "gid", "device" and
 * "interface". It goes by the port's GUID, and by name only if the end or the topology has none.
 */
void fabric_join(struct fabric *fabric, const struct topology *topology, const json_t *ends);
void fabric_close(struct fabric *fabric);
