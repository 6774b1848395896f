/* SPDX-License-Identifier: BSD-2-Clause */
/* Narrows this host's ports to those that perftest's options allow. */
#pragma once

#include "compat/perftest/options.h"
#include "host/port.h"

/* Keeps the entries of the device, port and GID that were named, or of the first device. */
int ports_keep_named(struct inventory *inventory, const struct options *options, struct error *err);

/* With -R, keeps those that have the control connection's address. */
int ports_keep_connected(struct inventory *inventory, struct error *err);

/* Keeps those whose GID is of one family, unless there are none. */
void ports_prefer_family(struct inventory *inventory, bool ipv6);

/* The best of what is left, for a peer whose ports we cannot know. */
int ports_choose(const struct inventory *inventory, struct port *port, struct error *err);

/* The port from which to reach @ip, or NULL. */
const struct port *ports_source_for(const struct inventory *inventory, const struct in6_addr *ip);

bool ports_have_address(const struct inventory *inventory, const struct in6_addr *ip);
