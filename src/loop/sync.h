/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Notes are messages of no bytes that travel with the traffic, so one that arrives proves that all
 * before it has. They are numbered; the follower answers each with the same number. Where messages
 * can be lost, the sender repeats a note until it is answered.
 *
 * Each function returns 0, -1 or LANE_ENDED. @first and @count name consecutive queues.
 */
#pragma once

#include "loop/worker.h"

struct queues {
	struct queue *first;
	uint32_t count;
};

static inline struct queues every_queue(struct lane *lane)
{
	return (struct queues){ lane->queues, lane->shape.queues };
}

int notes_tell(struct lane *lane, struct queues queues, uint32_t number);

/* Takes in traffic until note @number has come on each queue, and answers notes that come again. */
int notes_await(struct lane *lane, struct queues queues, uint32_t number);

/* Tells, and waits for the answers. */
int notes_ask(struct lane *lane, struct queues queues, uint32_t number);

/* Takes in traffic until the lane is told to quit. */
int notes_linger(struct lane *lane);

/* The first exchange on new queues. It proves the path, and that the dialling end is where it claims. */
int notes_greet(struct lane *lane);
