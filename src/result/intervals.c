/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the worst of a run's intervals. */
#include "result/intervals.h"

#include "result/result.h"

#include <math.h>

/* Higher is worse: the least bandwidth, or the highest maximum. An interval with no answer is worst. */
static double badness(const struct test_config *cfg, const struct interval *interval)
{
	if (cfg->test == TEST_BW)
		return -(interval->bytes ?: (double)interval->sent * cfg->size_bytes) / interval->seconds;
	return interval->latency.max ?: INFINITY;
}

static const struct interval *worse(const struct test_config *cfg, const struct interval *a,
				    const struct interval *b)
{
	return badness(cfg, a) >= badness(cfg, b) ? a : b;
}

struct interval intervals_add(struct interval_log *log, const struct test_config *cfg,
			      const struct run_stats *stats)
{
	struct interval interval = interval_from_stats(cfg, stats);

	if (!log->count) {
		log->span = 1;
		log->elapsed_seconds = 0;
	}
	interval.index = log->count++;
	interval.start_seconds = log->elapsed_seconds;
	log->elapsed_seconds += interval.seconds;
	if (interval.index / log->span == INTERVALS_KEPT) {
		for (size_t i = 0; i < INTERVALS_KEPT / 2; i++)
			log->kept[i] = *worse(cfg, &log->kept[2 * i], &log->kept[2 * i + 1]);
		log->span *= 2;
	}
	struct interval *kept = &log->kept[interval.index / log->span];

	*kept = interval.index % log->span ? *worse(cfg, kept, &interval) : interval;
	return interval;
}

void intervals_fill_row(const struct interval_log *log, const struct test_config *cfg, json_t *row)
{
	const struct interval *worst = log->kept;

	if (!log->count)
		return;
	json_t *kept = json_array();

	for (size_t i = 0; i < howmany(log->count, log->span); i++) {
		json_array_append_new(kept, interval_to_json(json_object(), cfg, &log->kept[i]));
		worst = worse(cfg, worst, &log->kept[i]);
	}
	object_add(row, "{sI so so}", "interval_count", (json_int_t)log->count, "worst_interval",
		   interval_to_json(json_object(), cfg, worst), "intervals", kept);
}
