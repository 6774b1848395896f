/* SPDX-License-Identifier: BSD-2-Clause */
/* Latency statistics, from a histogram and to and from JSON. */
#include "result/latency.h"

#include "result/fields.h"
#include "util/fatal.h"

#include <stdlib.h>

#define STATISTIC(member) FIELD(struct latency, member, .rounded = true)

/* clang-format off */
static const struct field fields[] = {
	STATISTIC(count), STATISTIC(min), STATISTIC(p50), STATISTIC(p90), STATISTIC(p99), STATISTIC(p99_9),
	STATISTIC(p99_99), STATISTIC(max), STATISTIC(mean), STATISTIC(stdev), { 0 },
};
/* clang-format on */

struct latency latency_from_hist(const struct rdmm_hist *hist, double unit_ns, bool with_buckets)
{
	uint64_t value, count;

	if (!hist->count)
		return (struct latency){ 0 };
	struct latency latency = {
		.count = hist->count,
		.min = (double)rdmm_hist_quantile(hist, 0) * unit_ns,
		.p50 = (double)rdmm_hist_quantile(hist, 0.5) * unit_ns,
		.p90 = (double)rdmm_hist_quantile(hist, 0.9) * unit_ns,
		.p99 = (double)rdmm_hist_quantile(hist, 0.99) * unit_ns,
		.p99_9 = (double)rdmm_hist_quantile(hist, 0.999) * unit_ns,
		.p99_99 = (double)rdmm_hist_quantile(hist, 0.9999) * unit_ns,
		.max = (double)rdmm_hist_quantile(hist, 1) * unit_ns,
		.mean = rdmm_hist_mean(hist) * unit_ns,
		.stdev = rdmm_hist_stdev(hist) * unit_ns,
	};
	size_t room = 1;

	for (size_t cursor = 0; with_buckets && rdmm_hist_next(hist, &cursor, &value);)
		room++;
	latency.buckets = with_buckets ? new_array(room, struct latency_bucket) : NULL;
	for (size_t cursor = 0; latency.buckets && (count = rdmm_hist_next(hist, &cursor, &value));)
		latency.buckets[latency.bucket_count++] =
			(struct latency_bucket){ (double)value * unit_ns, count };
	return latency;
}

json_t *latency_stats_to_json(const struct latency *latency)
{
	if (!latency->count)
		return NULL;
	json_t *json = fields_to_json(json_object(), fields, latency);
	json_t *buckets = latency->buckets ? json_array() : NULL;

	for (size_t i = 0; buckets && i < latency->bucket_count; i++)
		json_array_append_new(buckets, json_pack("[oI]", figure(latency->buckets[i].ns),
							 (json_int_t)latency->buckets[i].count));
	json_object_set_new(json, "buckets", buckets);
	return json;
}

struct latency latency_from_json(const json_t *json)
{
	json_t *buckets = json_object_get(json, "buckets"), *bucket;
	struct latency latency = { 0 };
	json_int_t count;
	double ns;
	size_t i;

	if (!fields_from_json(&latency, fields, json) || !latency.count)
		return (struct latency){ 0 };
	latency.buckets = new_array(json_array_size(buckets), struct latency_bucket);
	json_array_foreach(buckets, i, bucket)
		if (json_unpack(bucket, "[FI]", &ns, &count) == 0)
			latency.buckets[latency.bucket_count++] =
				(struct latency_bucket){ ns, MAX(count, 0) };
	return latency;
}

json_t *latency_to_json(const struct rdmm_hist *hist, double unit_ns)
{
	struct latency latency = latency_from_hist(hist, unit_ns, true);
	json_t *json = latency_stats_to_json(&latency);

	free(latency.buckets);
	return json;
}
