/* SPDX-License-Identifier: BSD-2-Clause */
/* The far end: it answers a client's hello, and takes its part in each test of the plan. */
#pragma once

#include "control/hello.h"

/*
 * Serves one client to the end, and takes over @channel. @hello is NULL if it is still to come.
 * The process must leave by _exit() afterwards, since a thread may be stuck in a device.
 */
int respond(struct channel *channel, json_t *hello, const char *client, const struct limits *limits,
	    struct error *err);

/* The same for a far end that its client started, which has no limits. Returns an exit status. */
int respond_to_parent(int in_fd, int out_fd);
