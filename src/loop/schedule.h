/* SPDX-License-Identifier: BSD-2-Clause */
/* Absolute deadlines, evenly spaced or as a Poisson process, so that lateness never adds up. */
#pragma once

#include "loop/lane.h"

#include <math.h>

struct schedule {
	uint64_t began_ticks;
	double next, gap; /* in ticks; next is from the beginning */
	uint64_t random;  /* 0 for even spacing */
};

static inline struct schedule schedule_start(const struct lane *lane, double per_second)
{
	uint64_t now = rdmm_clock_read(&lane->clock);

	return (struct schedule){ now, 0, SECOND / per_second / lane->tick_ns,
				  lane->shape.settings->pace == PACE_POISSON
					  ? (now + lane->shape.first_queue) | 1
					  : 0 };
}

static inline uint64_t schedule_due(const struct schedule *schedule)
{
	return schedule->began_ticks + (uint64_t)schedule->next;
}

static inline void schedule_step(struct schedule *schedule)
{
	double scale = 1;

	if (schedule->random) {
		schedule->random *= 0xd1342543de82ef95; /* odd, so never 0; the top bits are uniform */
		scale = -log((double)((schedule->random >> 11) + 1) * 0x1p-53);
	}
	schedule->next += schedule->gap * scale;
}
