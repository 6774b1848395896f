/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes perftest's control connection over rdma_cm. */
#pragma once

#include "engine/supervisor.h"
#include "transport/cm_relay.h"

/* Waits for a client. Returns the socket, which the caller closes, or -1. */
int relay_accept(struct relay *relay, struct supervisor *supervisor, struct error *err);

/* Tries again for the time-out while nobody listens. Sets *@fd to the socket, or returns NULL. */
struct relay *relay_dial(struct supervisor *supervisor, const struct relay_address *own,
			 const struct sockaddr_storage *to, int *fd, struct error *err);
