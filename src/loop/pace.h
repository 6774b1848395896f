/* SPDX-License-Identifier: BSD-2-Clause */
/* The loops, slowed to a schedule where one was asked for. Each returns what its loop does. */
#pragma once

#include "loop/worker.h"

/* Polls until the clock reaches @due_ticks, or the phase is wound down. */
int pace_wait(struct worker *worker, uint64_t due_ticks);

int pace_stream(struct worker *worker);
int pace_pings(struct worker *worker);

/*
 * Closes the window after a loop that returned @rc: now, or where the last paced message's period ends. That
 * is waited for, unless the run has been stopped.
 */
int pace_close_window(struct worker *worker, struct window *window, int rc);
