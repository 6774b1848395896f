/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of a batch of connections, with every step timed. It is passive: a driver has the supervisor
 * run its phases, and between them carries each hub's address to the other end.
 *
 *   CONN_BENCH_OPEN      prepares the contexts; the accepting end then listens
 *   CONN_BENCH_ADVANCE   takes every connection as far as a given step, params.depth at a time
 *   CONN_BENCH_ANSWER    accepts connections and follows them, until the task is stopped
 *   CONN_BENCH_CLOSE     at any point
 */
#pragma once

#include "engine/supervisor.h"
#include "transport/connector.h"

enum conn_bench_phase { CONN_BENCH_OPEN, CONN_BENCH_ADVANCE, CONN_BENCH_ANSWER, CONN_BENCH_CLOSE };

struct conn_bench {
	struct conn_params params; /* a driver may set the token after CONN_BENCH_OPEN */
	const struct connector *connector;
	const struct rdmm_clock *clock;
	const struct list *cpus; /* one for each thread, or NULL to leave them free */
	enum conn_bench_phase phase;
	enum step last;	   /* of CONN_BENCH_ADVANCE */
	uint64_t phase_ns; /* how long the last CONN_BENCH_ADVANCE took */
	_Atomic bool stopping, quitting;
	int wake_fd;
	struct conn_worker *workers;
	void *hist; /* room for conn_bench_collect() */
};

/* Touches no device. NULL on failure. */
struct conn_bench *conn_bench_new(const struct conn_params *params, const struct rdmm_clock *clock,
				  const struct list *cpus, struct error *err);

/* For CONN_BENCH_ADVANCE, @last is the step to stop after. The method need not have it. */
struct task conn_bench_task(struct conn_bench *bench, enum conn_bench_phase phase, enum step last);

struct conn_ctx *conn_bench_ctx(const struct conn_bench *bench, unsigned thread);

/* How many connections have been set up or have failed; it may be read at any time. */
uint64_t conn_bench_finished(const struct conn_bench *bench);

/*
 * Between phases: a new array with the counts and times of each step, in the order that they are taken,
 * and then of the total. The times are of those connections alone that did not fail while being set up.
 */
json_t *conn_bench_collect(const struct conn_bench *bench);

/* From the first call until the last connection was usable; 0 if there was none. */
double conn_bench_seconds(const struct conn_bench *bench);

/* After CONN_BENCH_CLOSE. Takes NULL. */
void conn_bench_free(struct conn_bench *bench);
