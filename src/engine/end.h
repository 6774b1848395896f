/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of one flow. It is passive: a driver has the supervisor run its steps in order, and
 * between them carries each strand's address to the other end.
 *
 *   END_OPEN      makes the queues, and fills in each strand's @ours
 *   END_CONNECT   needs the queues in each strand's @theirs
 *   END_GREET     if shape.greets
 *   END_ARM       needs the memory in @theirs
 *   END_RUN       then end_collect(); ARM and RUN may be repeated
 *   END_CLOSE     at any point
 */
#pragma once

#include "engine/station.h"
#include "loop/script.h"
#include "model/tally.h"

#include <pthread.h>

enum end_step { END_OPEN, END_CONNECT, END_GREET, END_ARM, END_RUN, END_CLOSE };

/* One thread's share. */
struct strand {
	struct end *end;
	struct lane *lane;
	struct address *ours, *theirs;
	uint64_t cpu;
	bool opened;
	pthread_t thread;
	struct window window;
};

struct end {
	struct station *station;
	struct shape shape;
	struct run run; /* a driver may change run.work before END_ARM */
	enum end_step step;
	int wake_fd, ready_fd;
	_Atomic unsigned running_strands;
	bool announced;
	unsigned strand_count;
	struct strand strands[];
};

/* Touches no device. Returns NULL on failure, which may have the code "unsupported". */
struct end *end_new(struct station *station, const struct flow *flow, struct stance stance,
		    struct error *err);

struct task end_task(struct end *end, enum end_step step);

/* During END_RUN: whether every thread has started, so that a leader would find this end awake. */
bool end_is_running(const struct end *end);

/* A count that rises with the work; it may be read at any time. */
uint64_t end_progress(struct end *end);

/* After END_RUN, also one that failed. */
void end_collect(struct end *end, struct tally *tally);

/* After END_CLOSE. Takes NULL. */
void end_free(struct end *end);
