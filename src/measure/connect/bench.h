/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of a batch of connections, with every step timed. Each call is one phase, run under the
 * supervisor. Between phases, the caller carries each worker's address to the other end.
 */
#pragma once

#include "measure/connect/state.h"

/* The accepting end then listens. May fail as "unsupported". Close the benchmark either way. */
int conn_bench_open(struct conn_bench *bench, struct error *err);

/* Takes every connection through step @last, params.depth at a time. The method need not have that step. */
int conn_bench_advance(struct conn_bench *bench, enum step last, struct error *err);

/* Accepts connections and takes them through step @last, until the peer speaks or a signal comes. */
int conn_bench_answer(struct conn_bench *bench, enum step last, struct error *err);

/* Leaves it zeroed, unless a thread was abandoned. Does nothing to one that is zeroed already. */
void conn_bench_close(struct conn_bench *bench);
