/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a result's ends in a topology. */
#pragma once

#include "fabric/topology.h"

/* One host on one rail. Links run between ends of the same rail. */
struct fabric_end {
	uint32_t adapter; /* NO_INDEX if the topology does not have it */
	uint32_t rail;
};

/* A topology, and where the ends of a result are in it. */
struct fabric {
	const struct topology *topology;
	struct fabric_end *ends; /* as the result's */
	uint32_t end_count, rail_count;
};

/*
 * Joins the JSON array @ends, each with "host", "rail" and perhaps "port_guid", "gid", "device" and
 * "interface". It goes by the port's GUID, and by name only if the end or the topology has none.
 */
void fabric_join(struct fabric *fabric, const struct topology *topology, const json_t *ends);
void fabric_close(struct fabric *fabric);
