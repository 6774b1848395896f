/* SPDX-License-Identifier: BSD-2-Clause */
/* One end's statistics on the wire, and the checks on both ends'. */
#include "result/stats.h"

#include "result/result.h"
#include "util/fatal.h"

#include <stdlib.h>

#define STARVED_SHARE 0.03
#define STARVED_SECONDS 0.0005 /* less than a time slice, and more than the kernel's own work */
#define EDGE_SHARE 0.05
#define KEPT_PACE 0.99

#define STAT(member) FIELD(struct run_stats, member)

/* clang-format off */
static const struct field fields[] = {
	STAT(sent), STAT(received), STAT(lost), STAT(seconds), STAT(peak_per_second), STAT(whole), STAT(bytes),
	STAT(longest_stall_ns), STAT(load_gbps), STAT(off_cpu_seconds), STAT(longest_off_cpu_seconds), { 0 },
};
/* clang-format on */

void stats_clear(struct run_stats *stats)
{
	for (size_t i = 0; i < stats->rail_count; i++)
		stats_clear(&stats->rails[i]);
	free(stats->rails);
	free(stats->latency.buckets);
	free(stats->shares);
	json_decref(stats->usage.counters);
	*stats = (struct run_stats){ 0 };
}

json_t *stats_shares_to_json(const struct run_stats *stats)
{
	json_t *shares = stats->share_count ? json_array() : NULL;

	for (size_t i = 0; i < stats->share_count; i++)
		json_array_append_new(shares, json_integer((json_int_t)stats->shares[i]));
	return shares;
}

static json_t *own_stats_to_json(const struct run_stats *stats)
{
	return object_add(fields_to_json(json_object(), fields, stats), "{so? so so? so? so*}", "latency_ns",
			  latency_stats_to_json(&stats->latency), "settings",
			  fields_to_json(json_object(), effective_settings_fields, &stats->settings),
			  "shares", stats_shares_to_json(stats), "costs", usage_to_json(&stats->usage),
			  "tail", tail_to_json(&stats->tail));
}

json_t *stats_to_json(const struct run_stats *stats)
{
	json_t *rails = stats->rail_count ? json_array() : NULL;

	for (size_t i = 0; i < stats->rail_count; i++)
		json_array_append_new(rails, own_stats_to_json(&stats->rails[i]));
	return object_add(own_stats_to_json(stats), "{so*}", "rails", rails);
}

static void own_stats_from_json(struct run_stats *stats, const json_t *json)
{
	const json_t *shares = json_object_get(json, "shares");

	*stats = (struct run_stats){ .latency = latency_from_json(json_object_get(json, "latency_ns")) };
	fields_from_json(stats, fields, json);
	stats->tail = tail_from_json(json_object_get(json, "tail"));
	fields_from_json(&stats->settings, effective_settings_fields, json_object_get(json, "settings"));
	usage_from_json(&stats->usage, json_object_get(json, "costs"));
	stats->off_cpu_seconds = MAX(stats->off_cpu_seconds, 0);
	if (json_array_size(shares))
		stats->shares = new_array(json_array_size(shares), uint64_t);
	for (size_t i = 0; i < json_array_size(shares); i++)
		stats->shares[stats->share_count++] = MAX(json_integer_value(json_array_get(shares, i)), 0);
}

void stats_from_json(struct run_stats *stats, const json_t *json)
{
	const json_t *rails = json_object_get(json, "rails");

	own_stats_from_json(stats, json);
	stats->rail_count = MIN(json_array_size(rails), MAX_RAILS);
	if (stats->rail_count)
		stats->rails = new_array(stats->rail_count, struct run_stats);
	for (size_t i = 0; i < stats->rail_count; i++)
		own_stats_from_json(&stats->rails[i], json_array_get(rails, i));
}

/* Where messages can be lost, the receiver's count is the one to believe, if it sees them arrive. */
uint64_t stats_delivered(const struct test_config *cfg, const struct run_stats *from,
			 const struct run_stats *to)
{
	bool counted = cfg->test == TEST_BW && cfg->lossy && op_takes_receive(cfg->op);

	return counted ? MIN(to->received, from->sent) : from->sent;
}

/* A paced stream makes up for lost time. Any other has full QPs, which keep a slow link busy for a while. */
static bool stream_kept_link_busy(const struct test_config *cfg, const struct run_stats *timer,
				  const struct run_stats *other)
{
	double per_second = (double)timer->sent / timer->seconds;
	uint64_t depth = cfg->sends ? cfg->depth : depth_for(cfg->settings, cfg->size_bytes, UNSET);

	if (cfg->per_second)
		return per_second >= KEPT_PACE * cfg->per_second * cfg->queues;
	double queued_seconds = (double)(depth * cfg->queues) / per_second;
	double longest_seconds = MAX(timer->longest_off_cpu_seconds, other->longest_off_cpu_seconds);

	/* QPs are sure to be only half full, and cover nothing at the window's two edges. */
	return longest_seconds < queued_seconds / 2 && longest_seconds < EDGE_SHARE * timer->seconds;
}

bool stats_starved(const struct test_config *cfg, const struct run_stats *timer,
		   const struct run_stats *other)
{
	double lost_seconds = timer->off_cpu_seconds + other->off_cpu_seconds;

	if (timer->seconds <= 0 || lost_seconds <= MAX(STARVED_SHARE * timer->seconds, STARVED_SECONDS))
		return false;
	if (!timer->sent)
		return lost_seconds > timer->seconds * 0.9;
	return cfg->test == TEST_LAT || !stream_kept_link_busy(cfg, timer, other);
}

int stats_check(const struct test_config *cfg, const struct run_stats *leader,
		const struct run_stats *follower, struct error *err)
{
	uint64_t attempts = leader->sent + leader->lost;

	if (!attempts || stats_delivered(cfg, leader, follower))
		return 0;
	return fail(err, "nothing_delivered", "check that packets of this size pass both ways",
		    "all %s messages were lost", show_count((double)attempts).text);
}
