/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Latency in an open loop. Messages leave on a schedule, whether or not earlier ones have been
 * answered, and each is timed from when it was due. So a stall is charged to every message it delayed.
 */
#pragma once

#include "loop/worker.h"

/* Sets the lane's hooks. */
int openloop_start(struct lane *lane);

int openloop_lead(struct lane *lane);

/* Answers each message, until told to quit. */
int openloop_follow(struct lane *lane);
