/* SPDX-License-Identifier: BSD-2-Clause */
/* The plan of the test connect: the ways to make a connection, its steps, and how many to make. */
#pragma once

#include "config/settings.h"

enum method { METHOD_CM, METHOD_CM_NO_QP, METHOD_MANUAL, METHOD_FABRIC, METHOD_AUTO };

/* Each method takes some of these, in an order of its own. */
enum step {
	STEP_CREATE_ID,
	STEP_BIND_ADDR,
	STEP_RESOLVE_ADDR,
	STEP_RESOLVE_ROUTE,
	STEP_CREATE_QP,
	STEP_QP_INIT,
	STEP_QP_RTR,
	STEP_QP_RTS,
	STEP_CONNECT,
	STEP_ESTABLISH,
	STEP_TOTAL, /* not taken: it spans those above */
	STEP_FIRST_MESSAGE,
	STEP_DISCONNECT,
	STEP_DESTROY_QP,
	STEP_DESTROY_ID,
	STEP_COUNT
};

extern const char *const method_names[], *const step_names[];

static inline bool step_sets_up(enum step step)
{
	return step < STEP_TOTAL;
}

static inline bool step_tears_down(enum step step)
{
	return step >= STEP_DISCONNECT;
}

/* One batch of connections. */
struct conn_batch {
	enum method method;
	uint64_t count;
	uint64_t depth; /* being made at once, by each thread */
};

/* What the user asked for: a batch for each combination. */
struct conn_lists {
	struct list methods, counts, depths;
};

extern const struct option_row connect_list_options[];
