/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic from both ends' counts to a row's figures. */
#include "result/stats.h"

#include "result/result.h"

#define STARVED_SHARE 0.03
#define STARVED_SECONDS 0.0005 /* less than a time slice, and more than the kernel's own chores */
#define EDGE_SHARE 0.05
#define KEPT_PACE 0.99

void tally_clear(struct tally *tally)
{
	json_decref(tally->latency);
	json_decref(tally->settings);
	json_decref(tally->shares);
	json_decref(tally->costs);
	*tally = (struct tally){ 0 };
}

json_t *tally_to_json(const struct tally *tally)
{
	return json_pack("{sI sI sI sf sf sb sO? sO? sf sf sf sf sf sO? sO?}", "sent",
			 (json_int_t)tally->sent, "received", (json_int_t)tally->received, "lost",
			 (json_int_t)tally->lost, "seconds", tally->seconds, "peak_per_second",
			 tally->peak_per_second, "whole", tally->whole, "latency_ns", tally->latency,
			 "settings", tally->settings, "bytes", tally->bytes, "longest_stall_ns",
			 tally->longest_stall_ns, "load_gbps", tally->load_gbps, "off_cpu_seconds",
			 tally->off_cpu_seconds, "longest_off_cpu_seconds", tally->longest_off_cpu_seconds,
			 "shares", tally->shares, "costs", tally->costs);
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

void tally_from_json(struct tally *tally, json_t *json)
{
	*tally = (struct tally){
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

static double gbps(double per_second, const struct shape *shape)
{
	return per_second * shape->size_bytes * 8 / 1e9;
}

static json_t *set_rates(json_t *object, const struct shape *shape, uint64_t operations, double mixed_bytes,
			 double seconds)
{
	set_count(object, "operations", operations);
	json_object_set_new(object, "gbps",
			    figure(mixed_bytes ? mixed_bytes * 8 / 1e9 / seconds
					       : gbps((double)operations / seconds, shape)));
	json_object_set_new(object, "mpps", figure((double)operations / seconds / 1e6));
	return object;
}

/* Where messages can be lost, the receiver's count is the one to believe, if it sees them arrive. */
static uint64_t delivered(const struct shape *shape, const struct tally *from, const struct tally *to)
{
	bool counted = shape->test == TEST_BW && shape->lossy && op_takes_receive(shape->op);

	return counted ? MIN(to->received, from->sent) : from->sent;
}

static void fill_bandwidth(json_t *row, const struct shape *shape, const struct tally *leader,
			   const struct tally *follower)
{
	uint64_t out = delivered(shape, leader, follower), back = delivered(shape, follower, leader);
	bool blind = shape->lossy && !op_takes_receive(shape->op);
	bool has_peak = !shape->fenced && !leader->bytes && leader->peak_per_second > 0;

	if (!(out + back) || leader->seconds <= 0 || (shape->fenced && !leader->whole))
		return;
	set_rates(row, shape, out + back, leader->bytes + follower->bytes, leader->seconds);
	if (leader->bytes)
		json_object_set_new(row, "mean_size_bytes",
				    figure((leader->bytes + follower->bytes) / (double)(out + back)));
	json_object_set_new(row, "seconds", figure(leader->seconds));
	json_object_set_new(row, "peak_gbps",
			    has_peak ? figure(gbps(leader->peak_per_second, shape)) : json_null());
	json_object_set_new(row, "counted_at",
			    json_string(shape->acknowledged ? "ack"
					: blind		    ? "sender"
							    : "receiver"));
	json_object_set_new(row, "lost", json_null());
	if (!blind)
		set_count(row, "lost", leader->sent + follower->sent - out - back);
	if (shape->settings->bidir)
		json_object_set_new(
			row, "directions",
			json_pack("[oo]",
				  set_rates(json_object(), shape, out, leader->bytes, leader->seconds),
				  set_rates(json_object(), shape, back, follower->bytes, leader->seconds)));
}

static void fill_latency(json_t *row, const struct shape *shape, const struct tally *leader)
{
	if (!leader->latency)
		return;
	set_count(row, "operations", leader->sent);
	json_object_set_new(row, "seconds", figure(leader->seconds));
	json_object_set_new(row, "basis",
			    json_string(shape_halves(shape) ? "half_round_trip" : "round_trip"));
	set_count(row, "lost", leader->lost);
	json_object_set(row, "latency_ns", leader->latency);
}

void tally_fill_interval(json_t *interval, const struct shape *shape, const struct tally *leader)
{
	set_count(interval, "operations", leader->sent);
	json_object_set_new(interval, "seconds", figure(leader->seconds));
	if (tally_starved(shape, leader, &(struct tally){ 0 }))
		json_object_set_new(interval, "starved", json_true());
	if (shape->test == TEST_LAT) {
		fill_latency(interval, shape, leader);
		json_object_del(leader->latency, "buckets");
		return;
	}
	set_rates(interval, shape, leader->sent, leader->bytes, leader->seconds);
	json_object_set_new(interval, "counted_at", json_string(shape->acknowledged ? "ack" : "sender"));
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
static bool stream_rode_out(const struct shape *shape, const struct tally *timer, const struct tally *other)
{
	double per_second = (double)timer->sent / timer->seconds;
	uint64_t depth = shape->sends ? shape->depth : depth_for(shape->settings, shape->size_bytes, UNSET);

	if (shape->per_second)
		return per_second >= KEPT_PACE * shape->per_second * shape->queues;
	double queued_seconds = (double)(depth * shape->queues) / per_second;
	double longest_seconds = MAX(timer->longest_off_cpu_seconds, other->longest_off_cpu_seconds);

	/* Queues are sure to be only half full, and cover nothing at the window's two edges. */
	return longest_seconds < queued_seconds / 2 && longest_seconds < EDGE_SHARE * timer->seconds;
}

bool tally_starved(const struct shape *shape, const struct tally *timer, const struct tally *other)
{
	double lost_seconds = timer->off_cpu_seconds + other->off_cpu_seconds;

	if (timer->seconds <= 0 || lost_seconds <= MAX(STARVED_SHARE * timer->seconds, STARVED_SECONDS))
		return false;
	if (!timer->sent)
		return lost_seconds > timer->seconds * 0.9;
	return shape->test == TEST_LAT || !stream_rode_out(shape, timer, other);
}

static void fill_circumstances(json_t *row, const struct shape *shape, const struct tally *leader,
			       const struct tally *follower)
{
	const struct tally *near = shape->settings->reverse ? follower : leader,
			   *far = near == leader ? follower : leader;

	if (shape->per_second) {
		json_object_set_new(row, "offered_per_second", figure(shape->per_second * shape->queues));
		json_object_set_new(row, "achieved_per_second",
				    figure((double)leader->sent / leader->seconds));
	}
	if (leader->load_gbps)
		json_object_set_new(row, "load_gbps", figure(leader->load_gbps));
	if (leader->longest_stall_ns)
		json_object_set_new(row, "longest_stall_ns", figure(leader->longest_stall_ns));
	if (shape->verifies)
		json_object_set_new(row, "verified", json_boolean(leader->whole));
	fill_shares(row, leader->shares);
	if (near->costs && far->costs)
		json_object_set_new(row, "ends", json_pack("[OO]", near->costs, far->costs));
}

int tally_check(const struct shape *shape, const struct tally *leader, const struct tally *follower,
		struct error *err)
{
	uint64_t attempts = leader->sent + leader->lost;

	if (!attempts || delivered(shape, leader, follower))
		return 0;
	return fail(err, "nothing_delivered", "check that packets of this size pass both ways",
		    "all %s messages were lost", show_count((double)attempts).text);
}

void tally_fill_row(json_t *row, const struct shape *shape, const struct tally *leader,
		    const struct tally *follower)
{
	json_object_set_new(row, "settings", json_incref(leader->settings) ?: json_object());
	json_object_set_new(row, "responder_settings", json_incref(follower->settings) ?: json_object());
	if (shape->test == TEST_BW)
		fill_bandwidth(row, shape, leader, follower);
	else
		fill_latency(row, shape, leader);
	if (json_object_get(row, "operations"))
		fill_circumstances(row, shape, leader, follower);
	if (tally_starved(shape, leader, follower))
		json_object_set_new(row, "starved", json_true());
}
