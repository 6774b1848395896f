/* SPDX-License-Identifier: BSD-2-Clause */
/* One thread's share of a connection benchmark. */
#pragma once

#include "measure/connect/state.h"

int conn_worker_open(struct conn_worker *worker, struct error *err);

/* Does the benchmark's present phase on the calling thread. Fails into worker->ctx->error. */
int conn_worker_run(struct conn_worker *worker);

/* Safe on a worker that is half open. */
void conn_worker_close(struct conn_worker *worker);
