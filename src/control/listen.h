/* SPDX-License-Identifier: BSD-2-Clause */
/* A listening TCP socket, and who may use it. */
#pragma once

#include "config/option.h"
#include "util/ip.h"

struct subnet {
	struct in6_addr address;
	unsigned bits; /* of 128 */
};

/* With no subnets, it allows loopback, private and link-local addresses, and this host's own subnets. */
struct allowed {
	unsigned count;
	struct subnet subnets[LIST_MAX];
};

/* Each text is one or more of ADDRESS or ADDRESS/BITS, with commas between. */
int allowed_parse(struct allowed *allowed, const struct texts *texts, struct error *err);
bool allowed_has(const struct allowed *allowed, const struct in6_addr *address);

/* Listens on @address, or on every address of both families if it is NULL. Returns the socket or -1. */
int listen_tcp(const char *address, uint16_t port, struct error *err);

/* The next connection, not blocking and without delay on small writes; or -1. */
int accept_tcp(int listener);
