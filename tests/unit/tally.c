/* SPDX-License-Identifier: BSD-2-Clause */
/* From counts to figures. */
#include "unit.h"

#include "loop/lane.h"
#include "model/result.h"
#include "model/tally.h"

static struct settings settings;

static json_t *row_of(struct shape shape, struct tally leader, struct tally follower)
{
	json_t *row = json_object(), *sent = tally_to_json(&leader);

	shape.settings = &settings;
	tally_from_json(&leader, sent);
	tally_fill_row(row, &shape, &leader, &follower);
	tally_clear(&leader);
	json_decref(sent);
	return row;
}

TEST(a_year_at_800_gbps_holds)
{
	const uint64_t seconds = 365ULL * 86400, messages = seconds * 100000000000 / 64;
	json_t *row = row_of(
		(struct shape){ .test = TEST_BW, .op = OP_WRITE, .size_bytes = 64, .acknowledged = true },
		(struct tally){ .sent = messages, .seconds = (double)seconds, .whole = true },
		(struct tally){ 0 });

	assert_near(number_at(row, "gbps"), 800, 1e-9);
	assert_true((uint64_t)json_integer_value(json_object_get(row, "operations")) == messages);
	json_decref(row);
}

TEST(both_directions_share_one_window_and_count_only_what_arrived)
{
	settings.bidir = true;
	json_t *row =
		row_of((struct shape){ .test = TEST_BW, .size_bytes = 1000, .lossy = true, .fenced = true },
		       (struct tally){ .sent = 1000, .received = 400, .seconds = 2, .whole = true },
		       (struct tally){ .sent = 500, .received = 850 });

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_year_at_800_gbps_holds),
		cmocka_unit_test(both_directions_share_one_window_and_count_only_what_arrived),
		cmocka_unit_test(a_burst_of_late_completions_is_no_peak),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
