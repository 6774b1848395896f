/* SPDX-License-Identifier: BSD-2-Clause */
/* A link's way to its peer: an address handle, or an entry in an address vector. For the main thread. */
#pragma once

#include "watch/agent.h"

/* Makes the routes that are missing, and on RoCE replaces the others with ones of a new flow label. */
void routes_tend(struct agent *agent, uint64_t deadline_ns);

/* Neither may be called while the prober can use the link. */
void link_drop_routes(const struct watch_rail *rail, struct datagram_endpoint *endpoint,
		      struct watch_link *link);
void link_free(const struct watch_rail *rail, struct watch_link *link);
