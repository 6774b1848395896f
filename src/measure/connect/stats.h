/* SPDX-License-Identifier: BSD-2-Clause */
/* The statistics of each step of a connection benchmark, and their JSON. */
#pragma once

#include "measure/connect/state.h"
#include "result/result.h"

enum { MAX_REASONS = 64 };

/* A list of these ends with an empty reason. */
struct reason_count {
	char reason[48];
	uint64_t count;
};

struct step_stats {
	enum step step;
	uint64_t operations, failed;
	struct opt_count unfinished; /* only of the total */
	struct reason_count failures[MAX_REASONS + 1], retries[MAX_REASONS + 1];
	struct latency latency; /* the caller frees its buckets */
};

/* Between phases. The times are only of connections that did not fail while being set up. */
struct step_stats step_stats_collect(const struct conn_bench *bench, enum step step);

/* Adds to @object, which is a row or part of a message, and returns it. */
json_t *step_stats_to_json(json_t *object, const struct step_stats *stats);

/* Reads what a peer sent. Returns false if the step is not known. */
bool step_stats_from_json(struct step_stats *stats, const json_t *json);

/* Fails as "connections_failed", with the reasons, if any of the @count connections failed in this step. */
int step_stats_check(const struct step_stats *stats, uint64_t count, int end, struct error *err);
