/* SPDX-License-Identifier: BSD-2-Clause */
/* What the workers of one end share during a run, and how a phase opens. */
#pragma once

#include "loop/flags.h"
#include "loop/records.h"

enum phase { PHASE_WARMUP, PHASE_MEASURE, PHASE_COUNT };

/* The first worker arms these as a phase opens, and the supervisor sets a flag when one expires. */
enum { TIMER_READING = PHASE_COUNT, TIMER_COUNT };

struct run {
	/* A phase ends at its count per QP or after its time, whichever is first. */
	struct amount work[PHASE_COUNT];
	uint64_t first_reading_ns; /* or UNSET */
	int timer_fd[TIMER_COUNT];
	_Atomic uint64_t opened_ns; /* when the measured window did */
	unsigned workers;
	_Atomic unsigned warm_workers;
	_Atomic uint64_t stamp_every; /* the first worker's choice holds for all, whose samples are merged */
};

/* Expires once, after @ns; 0 turns it off. */
void run_set_timer(const struct run *run, int timer, uint64_t ns);

/* Gives each QP its count for @phase, if this end sends. */
void run_give_work(struct worker *worker, const struct run *run, enum phase phase);

/* Starts the phase's timers, and then the clock. */
void run_open_window(struct worker *worker, struct run *run, enum phase phase, struct window *window);
