/* SPDX-License-Identifier: BSD-2-Clause */
/* Ends a window once its second half agrees with its first. It looks each time that the window has doubled.
 */
#include "measure/settle.h"

#include "engine/collect.h"

#include <math.h>

#define RATE_TOLERANCE 0.04
#define LATENCY_TOLERANCE 0.05

enum { WINDOW_PER_FIRST_READING = 10, LEAST_OPERATIONS = 16 /* in each half */ };

/* The counts of @so_far include @latest, and its samples do not yet. */
static bool has_settled(const struct run_stats *so_far, const struct run_stats *latest)
{
	uint64_t earlier = so_far->sent - latest->sent;

	if (MIN(earlier, latest->sent) < LEAST_OPERATIONS)
		return false;
	if (latest->latency.count)
		return fabs(latest->latency.p50 / so_far->latency.p50 - 1) < LATENCY_TOLERANCE;
	double earlier_rate = (double)earlier / (so_far->seconds - latest->seconds);

	return fabs((double)latest->sent / latest->seconds / earlier_rate - 1) < RATE_TOLERANCE;
}

static uint64_t take_reading(void *context, const struct run_stats *latest)
{
	struct test_side *side = context;
	struct run_stats so_far;

	side_collect_so_far(side, &so_far);
	bool settled = has_settled(&so_far, latest);

	stats_clear(&so_far);
	if (!settled)
		return 2 * (rdmm_monotonic_ns() - side->run.opened_ns);
	run_set_timer(&side->run, PHASE_MEASURE, 1);
	return UNSET;
}

struct sampler settle_sampler(struct test_side *side)
{
	return (struct sampler){ side->run.work[PHASE_MEASURE].ns / WINDOW_PER_FIRST_READING, take_reading,
				 side };
}
