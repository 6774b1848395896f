/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the plan in a client's first message, and holds it against a server's limits. */
#pragma once

#include "control/session.h"

#define HELLO_NS (60 * SECOND) /* the longest wait for that message */

/* What a server lets a client ask for. */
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

/* The same for the plan alone, which a client sends again once it knows its rails. */
int hello_read_plan(struct plan *plan, json_t *json, const struct limits *limits, struct error *err);
