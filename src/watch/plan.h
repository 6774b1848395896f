/* SPDX-License-Identifier: BSD-2-Clause */
/* Whom an agent probes. Each works that out alone, and the same list in any order gives the same plan. */
#pragma once

#include "fabric/topology.h"
#include "util/hostlist.h"

enum { PLAN_MAX_PEERS = 256 };

struct peer_plan {
	unsigned count;
	struct planned_peer {
		size_t host;	/* in the list */
		uint64_t rails; /* a bit for each */
	} peers[PLAN_MAX_PEERS];
};

/* What a plan with a topology leaves out. */
struct plan_gaps {
	size_t ends;   /* ports of listed hosts that the topology does not have */
	size_t cables; /* between switches, that no probe is sure to cross */
	size_t peers;  /* of this host, past PLAN_MAX_PEERS */
};

/* The other functions need the list in this order. */
void plan_sort_hosts(struct hostlist *hosts);

/* The host's place in the list, in any letter case; or -1. */
ssize_t plan_find_host(const struct hostlist *hosts, const char *name);

/* About @peers hosts on every rail, from neighbours to the far side of the list. Each also probes this host.
 */
void plan_spread(struct peer_plan *plan, size_t host_count, size_t self, unsigned peers);

/* Adds this host's share of the links that cross every cable. All hosts are taken to have these @devices. */
struct plan_gaps plan_cover(struct peer_plan *plan, const struct hostlist *hosts, size_t self,
			    const struct topology *topology, const char *const *devices, unsigned rail_count);
