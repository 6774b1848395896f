/* SPDX-License-Identifier: BSD-2-Clause */
/* One round of a test with -C: its connections, the rows of its table, and a way to make them. */
#pragma once

#include "compat/cmtime/arguments.h"
#include "compat/cmtime/peers.h"

/* In the table's order. The wire numbers its barriers by them. */
enum cmtime_row {
	ROW_FULL_CONNECT,
	ROW_CREATE_ID,
	ROW_BIND_ADDR,
	ROW_RESOLVE_ADDR,
	ROW_RESOLVE_ROUTE,
	ROW_CREATE_QP,
	ROW_INIT_ATTR,
	ROW_INIT,
	ROW_RTR_ATTR,
	ROW_RTR,
	ROW_RTS_ATTR,
	ROW_RTS,
	ROW_CONNECT,
	ROW_ESTABLISH,
	ROW_DISCONNECT,
	ROW_DESTROY_ID,
	ROW_DESTROY_QP,
	ROW_COUNT
};

struct span {
	uint64_t began_ns, ended_ns; /* both 0 unless it was measured */
};

struct cmtime_round {
	const struct cmtime_args *args;
	struct sockaddr_storage from;
	const struct sockaddr_storage *listeners[MOST_PEERS]; /* they take the connections in turn */
	unsigned listener_count;
	uint32_t count;
	bool has_qps;
	uint64_t qp_delay_ns; /* in place of each call on a QP, without them */

	void *own;			 /* the driver's */
	struct span (*spans)[ROW_COUNT]; /* of each connection */
	struct span totals[ROW_COUNT];
	_Atomic uint32_t admitted, finished; /* @finished counts within one step */
	_Atomic uint64_t first_event_ns;
};

/* Any thread may make the last two calls. Each counts up round->finished as a connection ends the step. */
struct round_driver {
	/* A listener then listens, and writes where to @address. Closing is safe after a failure. */
	int (*open)(struct cmtime_round *round, uint32_t most, struct sockaddr_storage *address,
		    struct error *err);
	void (*close)(struct cmtime_round *round);
	/* The steps that it has; a bit for each row. */
	unsigned rows;
	/* Begins @step on a connection. A listener's ROW_CONNECT and ROW_DISCONNECT begin with events
	 * instead. */
	int (*start)(struct cmtime_round *round, uint32_t index, enum cmtime_row step, struct error *err);
	/* Handles the events that come within @wait_ms. */
	int (*poll)(struct cmtime_round *round, int wait_ms, struct error *err);
};

extern const struct round_driver cm_driver, socket_driver;

static inline void span_begin(struct cmtime_round *round, uint32_t index, enum cmtime_row row)
{
	round->spans[index][row].began_ns = rdmm_monotonic_ns();
}

static inline void span_end(struct cmtime_round *round, uint32_t index, enum cmtime_row row)
{
	round->spans[index][row].ended_ns = rdmm_monotonic_ns();
}

/* A listener's step is timed from its first event. */
static inline void round_on_event(struct cmtime_round *round)
{
	atomic_compare_exchange_strong(&round->first_event_ns, &(uint64_t){ 0 }, rdmm_monotonic_ns());
}
