/* SPDX-License-Identifier: BSD-2-Clause */
/* The far end's side of our protocol. */
#pragma once

#include "control/session.h"

/* What a server lets a stranger ask for. */
struct limits {
	uint64_t memory_bytes, queues, time_ns, timeout_ns;
};

/* How long a client expects to keep a server (0 if that is not known), and how long it may. */
struct turn_time {
	uint64_t planned_ns, allowed_ns;
};

struct turn_time turn_time(const struct plan *plan, const struct limits *limits);

/* Reads the plan in a client's first message, and checks it against @limits unless that is NULL. */
int hello_read(struct plan *plan, json_t *hello, const struct limits *limits, struct error *err);

/*
 * Serves one client to the end, and takes over @channel. @hello is NULL if it is still to come.
 * The process must leave by _exit() afterwards, since a thread may be stuck in a device.
 */
int respond(struct channel *channel, json_t *hello, const char *client, const struct limits *limits,
	    struct error *err);

/* The same for a far end that its client started, which has no limits. Returns an exit status. */
int respond_to_parent(int in_fd, int out_fd);
