/* SPDX-License-Identifier: BSD-2-Clause */
/* The row of a latency or bandwidth test, from both ends' statistics. */
#pragma once

#include "result/stats.h"

/* One interval of a run, as the leader alone saw it. */
struct interval {
	uint64_t sent, lost;
	double seconds, bytes;
	bool starved;
	struct latency latency; /* without buckets */
	uint64_t index;
	double start_seconds;
};

/* A row with no figures yet. */
json_t *test_row_new(const struct settings *settings, const struct flow *flow, uint32_t size_bytes,
		     uint64_t repeat);

/* Adds the settings to @row, and the figures if anything was measured. Returns whether it was. */
bool test_row_fill(json_t *row, const struct test_config *cfg, const struct run_stats *leader,
		   const struct run_stats *follower);

/* The same for a run that has not reached its end, of which only the leader's count is known. */
bool test_row_fill_unfinished(json_t *row, const struct test_config *cfg, const struct run_stats *leader);

struct interval interval_from_stats(const struct test_config *cfg, const struct run_stats *leader);

/* Adds the interval's place and figures to @object, and returns it. Here a rate of 0 is a figure too. */
json_t *interval_to_json(json_t *object, const struct test_config *cfg, const struct interval *interval);
