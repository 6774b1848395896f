/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sync messages are messages of no bytes that travel with the traffic, so one that arrives proves that all
 * before it has. They are numbered; the follower answers each with the same number. Where messages can be
 * lost, the sender repeats one until it is answered.
 */
#pragma once

#include "loop/worker.h"

/* Consecutive QPs of a worker. */
struct queues {
	struct queue *first;
	uint32_t count;
};

static inline struct queues every_queue(struct worker *worker)
{
	return (struct queues){ worker->queues, worker->cfg.queues };
}

int sync_send(struct worker *worker, struct queues queues, uint32_t number);

/* Takes in traffic until @number has come on each QP, and answers sync messages that come again. */
int sync_wait(struct worker *worker, struct queues queues, uint32_t number);

/* Sends, and waits for the answers. */
int sync_exchange(struct worker *worker, struct queues queues, uint32_t number);

/* Takes in traffic until the worker is told to quit, since no sync message has this number. */
static inline int sync_idle(struct worker *worker)
{
	return sync_wait(worker, every_queue(worker), UINT32_MAX);
}

/*
 * The first exchange on new QPs. It proves the path, and that the dialling end is where it claims. To be told
 * to quit is no failure.
 */
int sync_handshake(struct worker *worker);
