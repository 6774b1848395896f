/* SPDX-License-Identifier: BSD-2-Clause */
/* From counts to figures. */
#include "unit.h"

#include "loop/worker.h"
#include "result/intervals.h"
#include "result/result.h"
#include "result/test_row.h"
#include "util/text.h"

static struct settings settings;

static json_t *row_of(struct test_config cfg, struct run_stats leader, struct run_stats follower)
{
	json_t *row = json_object(), *sent = stats_to_json(&leader);

	cfg.settings = &settings;
	stats_from_json(&leader, sent);
	test_row_fill(row, &cfg, &leader, &follower);
	stats_clear(&leader);
	json_decref(sent);
	return row;
}

TEST(a_year_at_800_gbps_holds)
{
	const uint64_t seconds = 365ULL * 86400, messages = seconds * 100000000000 / 64;
	json_t *row = row_of(
		(struct test_config){
			.test = TEST_BW, .op = OP_WRITE, .size_bytes = 64, .acknowledged = true },
		(struct run_stats){ .sent = messages, .seconds = (double)seconds, .whole = true },
		(struct run_stats){ 0 });

	assert_near(number_at(row, "gbps"), 800, 1e-9);
	assert_true((uint64_t)json_integer_value(json_object_get(row, "operations")) == messages);
	json_decref(row);
}

TEST(both_directions_share_one_window_and_count_only_what_arrived)
{
	settings.bidir = true;
	json_t *row = row_of(
		(struct test_config){ .test = TEST_BW, .size_bytes = 1000, .lossy = true, .fenced = true },
		(struct run_stats){ .sent = 1000, .received = 400, .seconds = 2, .whole = true },
		(struct run_stats){ .sent = 500, .received = 850 });

	assert_near(number_at(row, "gbps"), 0.005, 1e-9);
	assert_near(number_at(row, "lost"), 250, 0);
	assert_near(number_at(json_array_get(json_object_get(row, "directions"), 1), "operations"), 400, 0);
	json_decref(row);
}

TEST(a_burst_of_late_completions_is_no_peak)
{
	/* The link carries one message in ten ticks, but a poll that came late reaps 100 in one tick. */
	static const struct marks marks = {
		4, { { 0, 0, 0 }, { 999, 100, 0 }, { 1000, 100, 100 }, { 3000, 200, 200 } }
	};

	assert_near(marks_peak(&marks), 0.1, 1e-12);
}

static bool starved(struct test_config cfg, uint64_t sent, double near_seconds, double far_seconds)
{
	const struct run_stats near = {
		.sent = sent, .seconds = 1, .off_cpu_seconds = near_seconds, .longest_off_cpu_seconds = 0.004
	};

	return stats_starved(&cfg, &near, &(struct run_stats){ .off_cpu_seconds = far_seconds });
}

TEST(only_lost_time_that_can_change_the_figure_starves_a_row)
{
	const struct test_config stream = { .test = TEST_BW, .sends = true, .queues = 1, .depth = 128 };
	struct test_config paced = stream;

	paced.per_second = 1000;
	assert_false(starved(stream, 1000000, 0.02, 0));
	assert_true(starved(stream, 1000000, 0.02, 0.02));
	assert_true(starved(stream, 1000000, 0, 0.5));
	assert_false(starved(stream, 1000, 0.5, 0)); /* its queue holds 128 ms of work */
	assert_false(starved(stream, 0, 0.5, 0));
	assert_true(starved(stream, 0, 0.95, 0));
	assert_false(starved(paced, 995, 0.5, 0));
	assert_true(starved(paced, 980, 0.5, 0));
	assert_true(starved((struct test_config){ .test = TEST_LAT }, 1000, 0.5, 0));
}

TEST(only_values_of_the_right_type_are_taken_from_a_peer)
{
	json_auto_t *sent = json_loads(
		"{\"sent\": -1, \"received\": \"9\", \"lost\": 3, \"latency_ns\": {\"count\": 1, \"p50\": 2},"
		" \"settings\": {\"provider\": \"a\\u001bb\", \"depth\": null, \"retries\": 0, \"mtu\": [], "
		"\"x\": 1},"
		" \"costs\": {\"counters\": {\"rnr\": 2, \"text\": \"7\"}}}",
		0, NULL);
	json_auto_t *kept = json_pack("{ss sn si}", "provider", "a?b", "depth", "retries", 0);
	struct run_stats stats;

	stats_from_json(&stats, sent);
	json_auto_t *again = stats_to_json(&stats);

	assert_int_equal(stats.sent + stats.received + stats.latency.count, 0);
	assert_int_equal(stats.lost, 3);
	assert_int_equal(json_object_size(stats.usage.counters), 1);
	assert_true(json_is_null(json_object_get(json_object_get(again, "costs"), "off_cpu_seconds")));
	assert_true(json_equal(json_object_get(again, "settings"), kept));
	stats_clear(&stats);
}

TEST(any_number_of_counters_cross_the_wire)
{
	enum { COUNT = 2000 };
	struct run_stats ours = { .usage = { .measured = true, .counters = json_object() } }, theirs;

	for (int i = 0; i < 2 * COUNT; i++)
		counters_add(ours.usage.counters, FORMAT("tx%d_xoff", i % COUNT), 3);
	json_auto_t *sent = stats_to_json(&ours);

	stats_from_json(&theirs, sent);
	assert_int_equal(json_object_size(theirs.usage.counters), COUNT);
	assert_near(number_at(theirs.usage.counters, "tx1999_xoff"), 6, 0);
	stats_clear(&ours);
	stats_clear(&theirs);
}

TEST(a_setting_in_which_rails_differ_has_no_value)
{
	struct effective_settings first = { 2, .mtu = OPT_COUNT(4096), .inlined = OPT_FLAG(true),
					    .qp_type = "rc" };
	struct effective_settings second = { 2, .mtu = OPT_COUNT(1024), .inlined = OPT_FLAG(false),
					     .qp_type = "rc" };
	json_auto_t *common = json_pack("{si sn ss}", "queues", 2, "mtu", "qp_type", "rc");

	fields_keep_common(&first, effective_settings_fields, &second);
	json_auto_t *kept = fields_to_json(json_object(), effective_settings_fields, &first);

	assert_true(json_equal(kept, common));
}

TEST(the_worst_interval_of_each_span_is_kept)
{
	enum { COUNT = 2 * INTERVALS_KEPT + 1, SLOW = 1001 };
	const struct test_config cfg = { .test = TEST_BW, .size_bytes = 8, .settings = &settings };
	static struct interval_log log;
	json_auto_t *row = json_object();

	for (int i = 0; i < COUNT; i++)
		intervals_add(&log, &cfg, &(struct run_stats){ .sent = i == SLOW ? 1 : 100, .seconds = 1 });
	intervals_fill_row(&log, &cfg, row);
	const json_t *kept = json_object_get(row, "intervals");

	assert_int_equal(json_array_size(kept), COUNT / 4 + 1);
	assert_near(number_at(json_array_get(kept, SLOW / 4), "interval"), SLOW, 0);
	assert_near(number_at(json_object_get(row, "worst_interval"), "start_seconds"), SLOW, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_year_at_800_gbps_holds),
		cmocka_unit_test(both_directions_share_one_window_and_count_only_what_arrived),
		cmocka_unit_test(a_burst_of_late_completions_is_no_peak),
		cmocka_unit_test(only_lost_time_that_can_change_the_figure_starves_a_row),
		cmocka_unit_test(only_values_of_the_right_type_are_taken_from_a_peer),
		cmocka_unit_test(any_number_of_counters_cross_the_wire),
		cmocka_unit_test(a_setting_in_which_rails_differ_has_no_value),
		cmocka_unit_test(the_worst_interval_of_each_span_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
