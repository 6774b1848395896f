/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * perftest's control connection over rdma_cm. A thread relays between its queue pair and a socket,
 * so that the rest of the program treats it as it does TCP. A short write goes as one message.
 */
#pragma once

#include "engine/supervisor.h"
#include "util/ip.h"

struct relay;

struct relay_address {
	struct in6_addr ip; /* none, to listen on every address or dial from any */
	char interface[16];
};

/* Those that return a relay return NULL on failure. */
struct relay *relay_listen(const struct relay_address *own, uint16_t port, struct error *err);

/* Waits for a client. Returns the socket, which the caller closes, or -1. */
int relay_accept(struct relay *relay, struct supervisor *supervisor, struct error *err);

/* Frees the port, which the test's own connections use next. */
void relay_stop_listening(struct relay *relay);

/* Tries again for the time-out while nobody listens. Sets *@fd to the socket. */
struct relay *relay_dial(struct supervisor *supervisor, const struct relay_address *own,
			 const struct sockaddr_storage *to, int *fd, struct error *err);

struct in6_addr relay_ip(const struct relay *relay, bool of_peer);

/* Fails with the cause if the relay has ended through a fault of this end. */
int relay_check(const struct relay *relay, struct error *err);

/* To its user a relay that fails looks like a peer that has left. This puts the true cause in @err. */
void relay_explain(const struct relay *relay, struct error *err);

/* Call it once the socket is closed: what was written is delivered first. Takes NULL. */
void relay_close(struct relay *relay);
