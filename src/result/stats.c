/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic from both ends' counts to a row's figures. */
#include "result/stats.h"

#include "result/result.h"

#define STARVED_SHARE 0.03
#define STARVED_SECONDS 0.0005 /* less than a time slice, and more than the kernel's own chores */
#define EDGE_SHARE 0.05
#define KEPT_PACE 0.99

void stats_clear(struct run_stats *stats)
{
	json_decref(stats->latency);
	json_decref(stats->settings);
	json_decref(stats->shares);
	json_decref(stats->costs);
	*stats = (struct run_stats){ 0 };
}

json_t *stats_to_json(const struct run_stats *stats)
{
	return json_pack("{sI sI sI sf sf sb sO? sO? sf sf sf sf sf sO? sO?}", "sent",
			 (json_int_t)stats->sent, "received", (json_int_t)stats->received, "lost",
			 (json_int_t)stats->lost, "seconds", stats->seconds, "peak_per_second",
			 stats->peak_per_second, "whole", stats->whole, "latency_ns", stats->latency,
			 "settings", stats->settings, "bytes", stats->bytes, "longest_stall_ns",
			 stats->longest_stall_ns, "load_gbps", stats->load_gbps, "off_cpu_seconds",
			 stats->off_cpu_seconds, "longest_off_cpu_seconds", stats->longest_off_cpu_seconds,
			 "shares", stats->shares, "costs", stats->costs);
}

static uint64_t count_at(const json_t *json, const char *key)
{
	return (uint64_t)MAX(json_integer_value(json_object_get(json, key)), 0);
}

static json_t *counts_from_peer(const json_t *json)
{
	json_t *counts = json_array_size(json) ? json_array() : NULL;

	for (size_t i = 0; i < json_array_size(json); i++)
		json_array_append_new(counts,
				      json_integer(MAX(json_integer_value(json_array_get(json, i)), 0)));
	return counts;
}

void stats_from_json(struct run_stats *stats, json_t *json)
{
	*stats = (struct run_stats){
		.sent = count_at(json, "sent"),
		.received = count_at(json, "received"),
		.lost = count_at(json, "lost"),
		.seconds = number_at(json, "seconds"),
		.peak_per_second = number_at(json, "peak_per_second"),
		.whole = json_is_true(json_object_get(json, "whole")),
		.latency = latency_from_peer(json_object_get(json, "latency_ns")),
		.settings = facts_from_peer(json_object_get(json, "settings")),
		.bytes = number_at(json, "bytes"),
		.longest_stall_ns = number_at(json, "longest_stall_ns"),
		.load_gbps = number_at(json, "load_gbps"),
		.off_cpu_seconds = MAX(number_at(json, "off_cpu_seconds"), 0),
		.longest_off_cpu_seconds = number_at(json, "longest_off_cpu_seconds"),
		.shares = counts_from_peer(json_object_get(json, "shares")),
		.costs = facts_from_peer(json_object_get(json, "costs")),
	};
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static double gbps(double per_second, const struct test_config *cfg)
{
	return per_second * cfg->size_bytes * 8 / 1e9;
}

static json_t *set_rates(json_t *object, const struct test_config *cfg, uint64_t operations,
			 double mixed_bytes, double seconds)
{
	set_count(object, "operations", operations);
	json_object_set_new(object, "gbps",
			    figure(mixed_bytes ? mixed_bytes * 8 / 1e9 / seconds
					       : gbps((double)operations / seconds, cfg)));
	json_object_set_new(object, "mpps", figure((double)operations / seconds / 1e6));
	return object;
}

/* Where messages can be lost, the receiver's count is the one to believe, if it sees them arrive. */
static uint64_t delivered(const struct test_config *cfg, const struct run_stats *from,
			  const struct run_stats *to)
{
	bool counted = cfg->test == TEST_BW && cfg->lossy && op_takes_receive(cfg->op);

	return counted ? MIN(to->received, from->sent) : from->sent;
}

static void fill_bandwidth(json_t *row, const struct test_config *cfg, const struct run_stats *leader,
			   const struct run_stats *follower)
{
	uint64_t out = delivered(cfg, leader, follower), back = delivered(cfg, follower, leader);
	bool blind = cfg->lossy && !op_takes_receive(cfg->op);
	bool has_peak = !cfg->fenced && !leader->bytes && leader->peak_per_second > 0;

	if (!(out + back) || leader->seconds <= 0 || (cfg->fenced && !leader->whole))
		return;
	set_rates(row, cfg, out + back, leader->bytes + follower->bytes, leader->seconds);
	if (leader->bytes)
		json_object_set_new(row, "mean_size_bytes",
				    figure((leader->bytes + follower->bytes) / (double)(out + back)));
	json_object_set_new(row, "seconds", figure(leader->seconds));
	json_object_set_new(row, "peak_gbps",
			    has_peak ? figure(gbps(leader->peak_per_second, cfg)) : json_null());
	json_object_set_new(row, "counted_at",
			    json_string(cfg->acknowledged ? "ack"
					: blind		  ? "sender"
							  : "receiver"));
	json_object_set_new(row, "lost", json_null());
	if (!blind)
		set_count(row, "lost", leader->sent + follower->sent - out - back);
	if (cfg->settings->bidir)
		json_object_set_new(
			row, "directions",
			json_pack("[oo]", set_rates(json_object(), cfg, out, leader->bytes, leader->seconds),
				  set_rates(json_object(), cfg, back, follower->bytes, leader->seconds)));
}

static void fill_latency(json_t *row, const struct test_config *cfg, const struct run_stats *leader)
{
	if (!leader->latency)
		return;
	set_count(row, "operations", leader->sent);
	json_object_set_new(row, "seconds", figure(leader->seconds));
	json_object_set_new(row, "basis", json_string(config_halves(cfg) ? "half_round_trip" : "round_trip"));
	set_count(row, "lost", leader->lost);
	json_object_set(row, "latency_ns", leader->latency);
}

void stats_fill_interval(json_t *interval, const struct test_config *cfg, const struct run_stats *leader)
{
	set_count(interval, "operations", leader->sent);
	json_object_set_new(interval, "seconds", figure(leader->seconds));
	if (stats_starved(cfg, leader, &(struct run_stats){ 0 }))
		json_object_set_new(interval, "starved", json_true());
	if (cfg->test == TEST_LAT) {
		fill_latency(interval, cfg, leader);
		json_object_del(leader->latency, "buckets");
		return;
	}
	set_rates(interval, cfg, leader->sent, leader->bytes, leader->seconds);
	json_object_set_new(interval, "counted_at", json_string(cfg->acknowledged ? "ack" : "sender"));
}

/* Jain's index: 1 when all queues did the same, 1/N when one did everything. */
static void fill_shares(json_t *row, json_t *shares)
{
	double sum = 0, squares = 0;
	json_t *share;
	size_t i;

	json_array_foreach(shares, i, share) {
		sum += json_number_value(share);
		squares += json_number_value(share) * json_number_value(share);
	}
	if (!squares)
		return;
	json_object_set(row, "queue_operations", shares);
	json_object_set_new(row, "fairness", figure(sum * sum / squares / (double)json_array_size(shares)));
}

/* A paced stream makes up for lost time. Any other has full queues, which keep a slow link busy for a while.
 */
static bool stream_rode_out(const struct test_config *cfg, const struct run_stats *timer,
			    const struct run_stats *other)
{
	double per_second = (double)timer->sent / timer->seconds;
	uint64_t depth = cfg->sends ? cfg->depth : depth_for(cfg->settings, cfg->size_bytes, UNSET);

	if (cfg->per_second)
		return per_second >= KEPT_PACE * cfg->per_second * cfg->queues;
	double queued_seconds = (double)(depth * cfg->queues) / per_second;
	double longest_seconds = MAX(timer->longest_off_cpu_seconds, other->longest_off_cpu_seconds);

	/* Queues are sure to be only half full, and cover nothing at the window's two edges. */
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
	return cfg->test == TEST_LAT || !stream_rode_out(cfg, timer, other);
}

static void fill_circumstances(json_t *row, const struct test_config *cfg, const struct run_stats *leader,
			       const struct run_stats *follower)
{
	const struct run_stats *near = cfg->settings->reverse ? follower : leader,
			       *far = near == leader ? follower : leader;

	if (cfg->per_second) {
		json_object_set_new(row, "offered_per_second", figure(cfg->per_second * cfg->queues));
		json_object_set_new(row, "achieved_per_second",
				    figure((double)leader->sent / leader->seconds));
	}
	if (leader->load_gbps)
		json_object_set_new(row, "load_gbps", figure(leader->load_gbps));
	if (leader->longest_stall_ns)
		json_object_set_new(row, "longest_stall_ns", figure(leader->longest_stall_ns));
	if (cfg->verifies)
		json_object_set_new(row, "verified", json_boolean(leader->whole));
	fill_shares(row, leader->shares);
	if (near->costs && far->costs)
		json_object_set_new(row, "ends", json_pack("[OO]", near->costs, far->costs));
}

int stats_check(const struct test_config *cfg, const struct run_stats *leader,
		const struct run_stats *follower, struct error *err)
{
	uint64_t attempts = leader->sent + leader->lost;

	if (!attempts || delivered(cfg, leader, follower))
		return 0;
	return fail(err, "nothing_delivered", "check that packets of this size pass both ways",
		    "all %s messages were lost", show_count((double)attempts).text);
}

void stats_fill_row(json_t *row, const struct test_config *cfg, const struct run_stats *leader,
		    const struct run_stats *follower)
{
	json_object_set_new(row, "settings", json_incref(leader->settings) ?: json_object());
	json_object_set_new(row, "responder_settings", json_incref(follower->settings) ?: json_object());
	if (cfg->test == TEST_BW)
		fill_bandwidth(row, cfg, leader, follower);
	else
		fill_latency(row, cfg, leader);
	if (json_object_get(row, "operations"))
		fill_circumstances(row, cfg, leader, follower);
	if (stats_starved(cfg, leader, follower))
		json_object_set_new(row, "starved", json_true());
}
