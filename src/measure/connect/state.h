/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a connection benchmark: of the whole, of each thread, and of each connection. */
#pragma once

#include "engine/supervisor.h"
#include "transport/connector.h"

enum conn_state { CONN_UNUSED, CONN_PAUSED, CONN_ACTIVE, CONN_DONE };

struct conn_record {
	uint64_t ticks[STEP_COUNT];
	uint64_t step_began, span_began;
	uint16_t done, arrived; /* a bit for each step that succeeded, and whose event has come */
	uint8_t state, place;	/* in the sequence: the step that it is in, is paused before, or failed in */
	uint8_t retries[2];	/* of resolve_addr and resolve_route */
	uint32_t next_free;
	const char *reason, *retry_reasons[2];
};

struct conn_worker {
	struct conn_bench *bench;
	struct conn_ctx *ctx;
	struct conn_record *records;
	char *connections;
	bool opened;

	unsigned until; /* connections pause when they reach this place in the sequence */
	uint32_t active;
	uint32_t first_free, used;	       /* when the accepting end takes any peer */
	uint64_t event_ticks, succeeded_ticks; /* the last event; the last success */
	uint64_t began_ticks, set_up_ticks;    /* the first call; the end of the last set-up */
	_Atomic uint64_t progress, finished;
};

/* The caller sets the first four, and zeroes the rest. */
struct conn_bench {
	struct conn_params params; /* the token may be set after opening */
	struct supervisor *supervisor;
	const struct rdmm_clock *clock;
	const struct list *cpus; /* one for each thread, or NULL to leave them free */

	const struct connector *connector;
	bool answering;	   /* what the present phase does; otherwise it advances */
	enum step last;	   /* that it takes */
	uint64_t phase_ns; /* how long the last phase took */
	_Atomic bool stopping, quitting;
	int wake_fd;
	void *hist; /* room for one step's times */
	struct conn_worker workers[LIST_MAX];
};

#define for_each_conn_worker(name, bench)                                                                    \
	for (__auto_type(name) = (bench)->workers; (name) < (bench)->workers + (bench)->params.threads;      \
	     (name)++)
