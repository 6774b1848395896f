/* SPDX-License-Identifier: BSD-2-Clause */
/* The list of hosts, and the peers that come of it. All of this is the main thread's. */
#pragma once

#include "watch/agent.h"

struct roster {
	struct hostlist hosts;
	size_t self;
	struct host_addresses *addresses; /* for each host, once it has been looked up */
};

/* Reads --hosts and finds this host there. A failure leaves the list that was read before. */
int roster_read(struct roster *roster, struct agent *agent, struct error *err);
void roster_close(struct roster *roster);

/* Sets this host's address in the list if an interface has it, or else none. While DNS fails, it stays. */
void roster_own_address(const struct roster *roster, struct in6_addr *address);

/* Makes the peers those of the list and of --topology. If that cannot be read, of the list alone. */
int roster_plan(struct roster *roster, struct agent *agent, struct error *err);

/*
 * Looks up peers' addresses, admits listed hosts that probe this one, and drops those that have stopped.
 * Returns whether a peer is silent, which may be because this host's own address has changed.
 */
bool roster_tend(struct roster *roster, struct agent *agent, uint64_t deadline_ns);
