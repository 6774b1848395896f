/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic from both ends' counts to a row's figures. */
#include "model/tally.h"

#include "model/result.h"

void tally_clear(struct tally *tally)
{
	json_decref(tally->latency);
	json_decref(tally->settings);
	*tally = (struct tally){ 0 };
}

json_t *tally_to_json(const struct tally *tally)
{
	return json_pack("{sI sI sI sf sf sb sO? sO?}", "sent", (json_int_t)tally->sent, "received",
			 (json_int_t)tally->received, "lost", (json_int_t)tally->lost, "seconds",
			 tally->seconds, "peak_per_second", tally->peak_per_second, "whole", tally->whole,
			 "latency_ns", tally->latency, "settings", tally->settings);
}

static uint64_t count_at(const json_t *json, const char *key)
{
	return (uint64_t)MAX(json_integer_value(json_object_get(json, key)), 0);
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

static json_t *set_rates(json_t *object, const struct shape *shape, uint64_t operations, double seconds)
{
	set_count(object, "operations", operations);
	json_object_set_new(object, "gbps", figure(gbps((double)operations / seconds, shape)));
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
	bool has_peak = !shape->fenced && leader->peak_per_second > 0;

	if (!(out + back) || leader->seconds <= 0 || (shape->fenced && !leader->whole))
		return;
	set_rates(row, shape, out + back, leader->seconds);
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
		json_object_set_new(row, "directions",
				    json_pack("[oo]", set_rates(json_object(), shape, out, leader->seconds),
					      set_rates(json_object(), shape, back, leader->seconds)));
}

static void fill_latency(json_t *row, const struct shape *shape, const struct tally *leader)
{
	if (!leader->latency)
		return;
	set_count(row, "operations", leader->sent);
	json_object_set_new(row, "seconds", figure(leader->seconds));
	json_object_set_new(row, "basis",
			    json_string(op_fetches(shape->op) ? "round_trip" : "half_round_trip"));
	set_count(row, "lost", leader->lost);
	json_object_set(row, "latency_ns", leader->latency);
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
}
