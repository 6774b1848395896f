/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of this host's ports the agent watches. For the main thread. */
#pragma once

#include "watch/agent.h"

/* Start one zeroed, but for the address. */
struct rail_search {
	struct in6_addr own_address; /* with no --interface, a provider such as tcp takes this one's */
	struct port fastest;	     /* of those that have been rails */
	uint64_t census, census_ns;  /* to notice that a port or an address has come */
	bool changed;		     /* there is a new rail, so the peers need planning again */
};

/* Fails if a device does not exist, or if ports are up and none can probe. Ports that are down are waited
 * for. */
int rails_start(struct rail_search *search, struct agent *agent, struct error *err);

/* Follows the ports, and adds those that have come up since. A rail stays one when its port fails. */
void rails_tend(struct rail_search *search, struct agent *agent);

/* Takes a new own address, and chooses again the rails that the old one decided. */
void rails_move(struct rail_search *search, struct agent *agent, const struct in6_addr *own_address);

void rails_close(struct agent *agent);
