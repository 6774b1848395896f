/* SPDX-License-Identifier: BSD-2-Clause */
/* The course of a run on one lane: a warm-up, then the measured window. */
#pragma once

#include "loop/lane.h"

enum phase { PHASE_WARMUP, PHASE_MEASURE, PHASE_COUNT };

/* What the lanes of one end share during a run. */
struct run {
	struct amount
		work[PHASE_COUNT]; /* a phase ends at its count per queue or its time, whichever is first */
	int timer_fd[PHASE_COUNT]; /* armed as a timed phase opens; the supervisor then sets the flag */
	unsigned lanes;
	_Atomic unsigned warm_lanes;
};

/* What a lane did in the measured phase. */
struct window {
	uint64_t opened_ticks, closed_ticks;
	uint64_t warmup, sent, received, lost;
	bool whole;
};

/* Plays the lane's part. A follower goes on until told to quit. Returns 0, or -1 with lane->error set. */
int script_play(struct lane *lane, struct run *run, struct window *window);
