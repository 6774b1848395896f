/* SPDX-License-Identifier: BSD-2-Clause */
/* The statistics of a set of latency samples, and their latency_ns object. */
#pragma once

#include <jansson.h>
#include <rdmameter.h>
#include <stdbool.h>

struct latency_bucket {
	double ns;
	uint64_t count;
};

/* In nanoseconds; all zero without samples. */
struct latency {
	uint64_t count;
	double min, p50, p90, p99, p99_9, p99_99, max, mean, stdev;
	struct latency_bucket *buckets; /* release it with free(); NULL if they were not kept */
	size_t bucket_count;
};

/* The values of @hist are @unit_ns each. */
struct latency latency_from_hist(const struct rdmm_hist *hist, double unit_ns, bool with_buckets);

/* NULL without samples. */
json_t *latency_stats_to_json(const struct latency *latency);

/* Reads what a peer sent. It has no samples if one of the numbers is missing. */
struct latency latency_from_json(const json_t *json);

/* The latency_ns object of @hist, with its buckets; NULL if it is empty. */
json_t *latency_to_json(const struct rdmm_hist *hist, double unit_ns);
