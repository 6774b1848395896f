/* SPDX-License-Identifier: BSD-2-Clause */
/* One thread's share of a benchmark. For the benchmark's own files only. */
#pragma once

#include "measure/connect/bench.h"

#include <pthread.h>

enum conn_state { CONN_UNBORN, CONN_HELD, CONN_MOVING, CONN_OVER };

/* What has become of one connection. */
struct conn_record {
	uint64_t ticks[STEP_COUNT];
	uint64_t step_began, span_began;
	uint16_t done, arrived; /* a bit for each step that succeeded, and whose event has come */
	uint8_t state, place;	/* in the sequence: the step that it is in, is held before, or failed in */
	uint8_t retries[2];	/* of resolve_addr and resolve_route */
	uint32_t next_free;
	const char *reason, *retry_reasons[2];
};

struct conn_worker {
	struct conn_bench *bench;
	struct conn_ctx *ctx;
	struct conn_record *records;
	char *connections;
	uint64_t cpu;
	pthread_t thread;
	bool opened;

	unsigned until; /* connections are held when they reach this place in the sequence */
	uint32_t moving;
	uint32_t first_free, used;	       /* when the accepting end takes all comers */
	uint64_t heard_ticks, succeeded_ticks; /* when something last did so */
	uint64_t began_ticks, set_up_ticks;    /* the first call; the end of the last set-up */
	_Atomic uint64_t progress, finished;
};

int conn_worker_init(struct conn_worker *worker, struct conn_bench *bench, unsigned index, struct error *err);
void conn_worker_free(struct conn_worker *worker);

/* Does the benchmark's present phase on the calling thread. Fails into ctx->error. */
int conn_worker_work(struct conn_worker *worker);
