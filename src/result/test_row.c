/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic from both ends' counts to a row's figures. */
#include "result/test_row.h"

#include "result/result.h"

/* The figures that only some rows have. Each is left out while it is zero. */
struct row_extras {
	double mean_size_bytes, offered_per_second, achieved_per_second, load_gbps, longest_stall_ns,
		fairness;
	struct opt_flag verified;
};

#define EXTRA(member) FIELD(struct row_extras, member, .empty = EMPTY_OMITTED, .rounded = true)

/* clang-format off */
static const struct field extra_fields[] = {
	EXTRA(mean_size_bytes), EXTRA(offered_per_second), EXTRA(achieved_per_second), EXTRA(load_gbps),
	EXTRA(longest_stall_ns), FIELD(struct row_extras, verified), EXTRA(fairness), { 0 },
};
/* clang-format on */

json_t *test_row_new(const struct settings *settings, const struct flow *flow, uint32_t size_bytes,
		     uint64_t repeat)
{
	json_t *params = settings_params(settings), *row = row_new(test_names[flow->test], params, repeat);

	if (flow->rate)
		json_object_set_new(params, "rate", json_string(show_typed(flow->rate, UNIT_RATE).text));
	if (flow->loaded)
		json_object_set_new(params, "load", json_true());
	if (settings->load)
		json_object_set_new(row, "load", json_string(flow->loaded ? "loaded" : "idle"));
	return object_add(row, "{ss sI}", "op", op_names[flow->op], "size_bytes", (json_int_t)size_bytes);
}

static json_t *add_rates(json_t *object, const struct test_config *cfg, uint64_t operations,
			 double mixed_bytes, double seconds)
{
	double bytes = mixed_bytes ?: (double)operations * cfg->size_bytes;

	return object_add(object, "{sI so so}", "operations", (json_int_t)operations, "gbps",
			  figure(bytes * 8 / 1e9 / seconds), "mpps",
			  figure((double)operations / seconds / 1e6));
}

/* Returns the operations that the figures count, or 0 if there are no figures. */
static uint64_t add_bandwidth(json_t *row, const struct test_config *cfg, const struct run_stats *leader,
			      const struct run_stats *follower)
{
	uint64_t out = stats_delivered(cfg, leader, follower), back = stats_delivered(cfg, follower, leader);
	json_int_t lost = (json_int_t)(leader->sent + follower->sent - out - back);
	bool blind = cfg->lossy && !op_takes_receive(cfg->op);
	bool has_peak = !cfg->fenced && !leader->bytes && leader->peak_per_second > 0;
	const char *unacknowledged_at = blind ? "sender" : "receiver";

	if (!(out + back) || leader->seconds <= 0 || (cfg->fenced && !leader->whole))
		return 0;
	add_rates(row, cfg, out + back, leader->bytes + follower->bytes, leader->seconds);
	object_add(row, "{so so? ss so?}", "seconds", figure(leader->seconds), "peak_gbps",
		   has_peak ? figure(leader->peak_per_second * cfg->size_bytes * 8 / 1e9) : NULL,
		   "counted_at", cfg->acknowledged ? "ack" : unacknowledged_at, "lost",
		   blind ? NULL : json_integer(lost));
	if (cfg->settings->bidir)
		object_add(row, "{s[oo]}", "directions",
			   add_rates(json_object(), cfg, out, leader->bytes, leader->seconds),
			   add_rates(json_object(), cfg, back, follower->bytes, leader->seconds));
	return out + back;
}

static void add_latency(json_t *object, const struct test_config *cfg, const struct latency *latency,
			uint64_t lost)
{
	if (latency->count)
		object_add(object, "{ss sI so}", "basis",
			   config_halves(cfg) ? "half_round_trip" : "round_trip", "lost", (json_int_t)lost,
			   "latency_ns", latency_stats_to_json(latency));
}

static void add_window(json_t *object, uint64_t operations, double seconds)
{
	object_add(object, "{sI so}", "operations", (json_int_t)operations, "seconds", figure(seconds));
}

struct interval interval_from_stats(const struct test_config *cfg, const struct run_stats *leader)
{
	struct interval interval = {
		.sent = leader->sent,
		.lost = leader->lost,
		.seconds = leader->seconds,
		.bytes = leader->bytes,
		.starved = stats_starved(cfg, leader, &(struct run_stats){ 0 }),
		.latency = leader->latency,
	};

	interval.latency.buckets = NULL;
	return interval;
}

static json_t *add_interval_figures(json_t *object, const struct test_config *cfg,
				    const struct interval *interval)
{
	add_window(object, interval->sent, interval->seconds);
	if (interval->starved)
		json_object_set_new(object, "starved", json_true());
	if (cfg->test == TEST_LAT) {
		add_latency(object, cfg, &interval->latency, interval->lost);
		return object;
	}
	add_rates(object, cfg, interval->sent, interval->bytes, interval->seconds);
	return object_add(object, "{ss}", "counted_at", cfg->acknowledged ? "ack" : "sender");
}

json_t *interval_to_json(json_t *object, const struct test_config *cfg, const struct interval *interval)
{
	object_add(object, "{sI so}", "interval", (json_int_t)interval->index, "start_seconds",
		   figure(interval->start_seconds));
	return add_interval_figures(object, cfg, interval);
}

/* Jain's index: 1 when all QPs did the same, 1/N when one did everything. */
static double fairness(const struct run_stats *stats)
{
	double sum = 0, squares = 0;

	for (size_t i = 0; i < stats->share_count; i++) {
		sum += (double)stats->shares[i];
		squares += (double)stats->shares[i] * (double)stats->shares[i];
	}
	return squares ? sum * sum / squares / (double)stats->share_count : 0;
}

static void add_extras(json_t *row, const struct test_config *cfg, const struct run_stats *leader,
		       const struct run_stats *follower, uint64_t delivered)
{
	const struct run_stats *near = cfg->settings->reverse ? follower : leader;
	const struct run_stats *far = cfg->settings->reverse ? leader : follower;
	struct row_extras extras = {
		.mean_size_bytes = leader->bytes && delivered
					   ? (leader->bytes + follower->bytes) / (double)delivered
					   : 0,
		.offered_per_second = cfg->per_second * cfg->queues,
		.achieved_per_second = cfg->per_second ? (double)leader->sent / leader->seconds : 0,
		.load_gbps = leader->load_gbps,
		.longest_stall_ns = leader->longest_stall_ns,
		.fairness = fairness(leader),
		.verified = { cfg->verifies, leader->whole },
	};

	fields_to_json(row, extra_fields, &extras);
	if (extras.fairness)
		json_object_set_new(row, "queue_operations", stats_shares_to_json(leader));
	if (near->usage.measured && far->usage.measured)
		object_add(row, "{s[oo]}", "ends", usage_to_json(&near->usage), usage_to_json(&far->usage));
}

bool test_row_fill(json_t *row, const struct test_config *cfg, const struct run_stats *leader,
		   const struct run_stats *follower)
{
	object_add(row, "{so so}", "settings",
		   fields_to_json(json_object(), effective_settings_fields, &leader->settings),
		   "responder_settings",
		   fields_to_json(json_object(), effective_settings_fields, &follower->settings));
	uint64_t delivered = cfg->test == TEST_BW ? add_bandwidth(row, cfg, leader, follower) : 0;
	bool sampled = cfg->test == TEST_LAT && leader->latency.count;

	if (sampled) {
		add_window(row, leader->sent, leader->seconds);
		add_latency(row, cfg, &leader->latency, leader->lost);
		object_add(row, "{so*}", "tail",
			   tail_explain(&leader->tail, &leader->usage, &follower->usage));
	}
	if (delivered || sampled)
		add_extras(row, cfg, leader, follower, delivered);
	if (stats_starved(cfg, leader, follower))
		json_object_set_new(row, "starved", json_true());
	return delivered || sampled;
}

/* Where only the receiver's count would do, the row has what was sent, and with --bidir that direction alone.
 */
bool test_row_fill_unfinished(json_t *row, const struct test_config *cfg, const struct run_stats *leader)
{
	struct interval sent = interval_from_stats(cfg, leader);
	struct run_stats unfinished = *leader;

	unfinished.whole = false;
	if (test_row_fill(row, cfg, &unfinished, &(struct run_stats){ 0 }))
		return true;
	if (cfg->test != TEST_BW || leader->seconds <= 0)
		return false;
	if (cfg->settings->bidir)
		object_add(row, "{s[o]}", "directions", add_interval_figures(json_object(), cfg, &sent));
	else
		add_interval_figures(row, cfg, &sent);
	return true;
}
