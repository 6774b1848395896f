/* SPDX-License-Identifier: BSD-2-Clause */
/* The loops, slowed to a schedule where one was asked for. Each returns what its loop does. */
#pragma once

#include "loop/worker.h"

/* Polls until the clock reaches @due_ticks, or the phase is wound down. */
int pace_wait(struct worker *worker, uint64_t due_ticks);

int pace_stream(struct worker *worker);
int pace_pings(struct worker *worker);

/* Extends a closed window to the end of the last paced message's period, and waits for that. */
int pace_finish_period(struct worker *worker, struct window *window);
