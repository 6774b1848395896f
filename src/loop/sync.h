/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sync messages are messages of no bytes that travel with the traffic, so one that arrives proves that all
 * before it has. They are numbered; the follower answers each with the same number. Where messages
 * can be lost, the sender repeats a sync message until it is answered.
 *
 * Each function returns 0, -1 or WORKER_ENDED. @first and @count name consecutive queues.
 */
#pragma once

#include "loop/worker.h"

struct queues {
	struct queue *first;
	uint32_t count;
};

static inline struct queues every_queue(struct worker *worker)
{
	return (struct queues){ worker->queues, worker->cfg.queues };
}

int sync_send(struct worker *worker, struct queues queues, uint32_t number);

/* Takes in traffic until sync message @number has come on each queue, and answers sync messages that come
 * again. */
int sync_wait(struct worker *worker, struct queues queues, uint32_t number);

/* Tells, and waits for the answers. */
int sync_exchange(struct worker *worker, struct queues queues, uint32_t number);

/* Takes in traffic until the worker is told to quit. */
int sync_idle(struct worker *worker);

/* The first exchange on new queues. It proves the path, and that the dialling end is where it claims. */
int sync_handshake(struct worker *worker);
