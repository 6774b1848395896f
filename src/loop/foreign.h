/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A run against a peer that knows nothing of sync messages, such as a stock perftest. Each end posts exactly
 * its count, measures for itself, and ends by itself. With a count of UNSET it goes on until its
 * sampler or its driver ends it.
 *
 *   A stream's sender     counts to its last completion; it may warm up first, if one-sided.
 *   A stream's receiver   counts from its first arrivals to its last. stats.sent is the messages in
 *                         that window, stats.received all that came, stats.lost those that did not.
 *   With both directions  each end measures what it sends, and stays until it has received all.
 *   A ping-pong           is timed at both ends, without its first exchange. The leader posts first.
 *   A one-sided target    has nothing to do, and needs no run.
 */
#pragma once

#include "loop/run.h"

int foreign_play(struct worker *worker, struct run *run, struct window *window);
