/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Latency in an open loop. Messages leave on a schedule, whether or not earlier ones have been
 * answered, and each is timed from when it was due. So a stall is charged to every message it delayed.
 */
#pragma once

#include "loop/worker.h"

/* Sets the worker's hooks. */
int open_loop_start(struct worker *worker);

int open_loop_lead(struct worker *worker);

/* Answers each message, until told to quit. */
int open_loop_follow(struct worker *worker);
