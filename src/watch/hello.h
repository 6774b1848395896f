/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Agents learn each other's ports over UDP, and so also whether the far agent is running. Only a reply that
 * repeats our nonce is believed, and a hello goes only to the address of a host in the list.
 */
#pragma once

#include "watch/agent.h"

/* Binds to @address, or to every one if that is not set. Returns the socket or -1. */
int hello_listen(const struct in6_addr *address, uint16_t port, struct error *err);

/* These are the prober's, under the lock. The first sends a hello if one is due, and returns when the next
 * is. */
uint64_t hello_tend(struct agent *agent, const struct watch_peer *peer, unsigned rail, uint64_t now_ns);
void hello_receive(struct agent *agent);
