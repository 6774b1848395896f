/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks up hosts' addresses in the background, so that slow DNS does not delay the checks of the ports. */
#pragma once

#include "watch/agent.h"

struct host_addresses lookup_and_wait(const char *name);

/* A name that is an address fills in @known at once. Does nothing while too many are under way. */
void lookup_start(const char *name, struct host_addresses *known);

/* Gives a lookup that has ended, with no address if it failed. Returns false if there is none. */
bool lookup_take(char name[HOSTLIST_MAX_NAME + 1], struct host_addresses *found);
