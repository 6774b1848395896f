/* SPDX-License-Identifier: BSD-2-Clause */
/* The loops' slow path, for when a flag is set, and the waits that are built on it. */
#pragma once

#include "loop/worker.h"

enum worker_state { WORKER_BUSY, WORKER_BLOCKED /* it has more to post, but no room */, WORKER_IDLE };

/* Returns 0 for the loop to go on. */
int worker_check_flags(struct worker *worker, enum worker_state state);

/* One turn of a wait for something other than a completion. */
int worker_poll_once(struct worker *worker);

/* Waits for the completions of all that was posted. */
int worker_drain(struct worker *worker);

/* Waits for room, and sends a sync message. */
int worker_send_sync(struct worker *worker, struct queue *queue, uint32_t word);
