/* SPDX-License-Identifier: BSD-2-Clause */
/* Adds up what a side's threads measured, during a run or after it. */
#pragma once

#include "engine/side.h"

/* After SIDE_CONNECT. It holds for every rail: where they differ, a count is null and all else is left out.
 */
struct effective_settings side_settings(const struct test_side *side);

/* Call it each time TIMER_READING expires. Returns false if the sampler wants the run ended. */
bool side_take_reading(struct test_side *side);

/* After SIDE_RUN, also one that failed. */
void side_collect(struct test_side *side, struct run_stats *stats);

/*
 * The sum of the readings so far, all zero before the first. It touches no device, so the supervisor's thread
 * may call it while the run goes on (but not from the sampler), or after its threads were abandoned.
 */
void side_collect_so_far(const struct test_side *side, struct run_stats *stats);

/*
 * After SIDE_RUN, with log_samples: in order, each latency sample (whole round trips, of stamp_every
 * exchanges) or the time from each completion to the next, in ticks. Returns how many.
 */
size_t side_samples(const struct test_side *side, const uint64_t **ticks);
