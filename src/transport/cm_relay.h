/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A byte stream over rdma_cm. A thread relays between its QP and a socket, so that the rest of the
 * program treats it as it does TCP. A short write goes as one message. No call here waits for the peer.
 */
#pragma once

#include "util/error.h"
#include "util/ip.h"

struct relay;

struct relay_address {
	struct in6_addr ip; /* none, to listen on every address or dial from any */
	char interface[16];
};

/* One that dials @to or, if that is NULL, listens on @port. Returns NULL on failure. */
struct relay *relay_open(const struct relay_address *own, uint16_t port, const struct sockaddr_storage *to,
			 struct error *err);

/* Drops the connection, if there is one, and dials or takes a request anew. */
int relay_begin(struct relay *relay, struct error *err);

/*
 * Takes the waiting events. Returns 1 once connected, or -1 with a failure in relay_begin()'s @err. With 0,
 * @wait_fd is what to wait on for more, or -1 if the try has failed.
 */
int relay_progress(struct relay *relay, int *wait_fd);

enum relay_failure { RELAY_NO_ANSWER, RELAY_NO_ROUTE, RELAY_NO_DEVICE, RELAY_NO_LISTENER, RELAY_REJECTED };

/* Why the last try that came to an end did not connect. */
enum relay_failure relay_last_failure(const struct relay *relay);

/* Starts the thread, once connected. Returns the socket, which the caller closes, or -1. */
int relay_start(struct relay *relay, uint64_t timeout_ns, struct error *err);

/* Frees the port, which the test's own connections use next. */
void relay_stop_listening(struct relay *relay);

struct in6_addr relay_ip(const struct relay *relay, bool of_peer);

/* Fails with the cause if the relay has ended through a fault of this end. */
int relay_check(const struct relay *relay, struct error *err);

/* To its user a relay that fails looks like a peer that has left. This puts the true cause in @err. */
void relay_explain(const struct relay *relay, struct error *err);

/* Call it once the socket is closed: what was written is delivered first. Takes NULL. */
void relay_close(struct relay *relay);
