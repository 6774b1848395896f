/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A run on one worker: a warm-up, then the measured window.
 *
 * With sync messages, the leader times the run, and the follower goes on until it is told to quit.
 * Without them, each end posts exactly its count, times itself, and ends by itself:
 *
 *   A stream's sender     counts to its last completion; it may warm up first, if one-sided.
 *   A stream's receiver   counts from its first arrivals to its last. window.sent is the messages in that
 *                         window, .received all that came, and .lost those that did not.
 *   With both directions  each end measures what it sends, and stays until it has received all.
 *   A ping-pong           is timed at both ends, without its first exchange. The leader posts first.
 */
#pragma once

#include "loop/run.h"

/* To be told to quit is no failure. */
int phases_run(struct worker *worker, struct run *run, struct window *window);
