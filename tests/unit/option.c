/* SPDX-License-Identifier: BSD-2-Clause */
/* Quantities, options and plans, as users type them and as peers send them. */
#include "unit.h"

#include "config/plan.h"
#include "util/text.h"

#include <ctype.h>

static const struct option_row *const tables[] = { work_options,      length_options,	 latency_options,
						   bandwidth_options, path_options,	 workload_options,
						   queue_options,     placement_options, clock_options,
						   timeout_options };

static int set(struct settings *settings, const char *name, const char *text, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		if (option_find(tables[i], name))
			return option_set(option_find(tables[i], name), settings, text, err);
	abort();
}

TEST(quantities_are_read_as_people_type_them)
{
	static const struct {
		const char *text;
		enum unit unit;
		uint64_t value; /* UNSET if it is refused */
	} cases[] = {
		{ "64k", UNIT_BYTES, 65536 },
		{ "1G", UNIT_BYTES, 1 << 30 },
		{ "4KiB", UNIT_BYTES, 4096 },
		{ " 4 kb ", UNIT_BYTES, 4096 },
		{ "1.5K", UNIT_BYTES, 1536 },
		{ "8B", UNIT_BYTES, 8 },
		{ "010", UNIT_BYTES, 10 },
		{ "12x", UNIT_BYTES, UNSET },
		{ "0.3", UNIT_BYTES, UNSET },
		{ "-1", UNIT_BYTES, UNSET },
		{ "", UNIT_BYTES, UNSET },
		{ "k", UNIT_BYTES, UNSET },
		{ "50k", UNIT_COUNT, 50000 },
		{ "1.1k", UNIT_COUNT, 1100 },
		{ "1e6", UNIT_COUNT, 1000000 },
		{ "0x8001", UNIT_COUNT, 32769 },
		{ "1,000", UNIT_COUNT, UNSET },
		{ "1e30", UNIT_COUNT, UNSET },
		{ "inf", UNIT_COUNT, UNSET },
		{ "10S", UNIT_NS, 10 * SECOND },
		{ "2", UNIT_NS, 2 * SECOND },
		{ ".5s", UNIT_NS, SECOND / 2 },
		{ "5\u00b5s", UNIT_NS, 5000 },
		{ "2min", UNIT_NS, 120 * SECOND },
		{ "0.1ns", UNIT_NS, UNSET },
		{ "1,5s", UNIT_NS, UNSET },
		{ "365d", UNIT_NS, 31536000 * SECOND },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t value = UNSET;
		const char *why = quantity_parse(cases[i].text, cases[i].unit, &value);

		assert_true(value == cases[i].value && !why == (value != UNSET));
	}
}

TEST(what_is_written_is_read_back_in_any_letter_case)
{
	uint64_t seed = 2, read;

	for (int round = 0; round < 20000; round++) {
		static const uint64_t scales[] = { 1, 1000, KIB, MIB, SECOND, 60 * SECOND };
		uint64_t scale = scales[next_random(&seed) % ARRAY_SIZE(scales)],
			 value = next_random(&seed) % 100000 * scale;
		enum unit unit = next_random(&seed) % 3;
		struct shown typed = show_typed(value, unit);

		for (char *at = typed.text; *at; at++)
			*at = (char)(next_random(&seed) & 1 ? toupper(*at) : tolower(*at));
		assert_null(quantity_parse(typed.text, unit, &read));
		assert_true(read == value);
	}
}

TEST(figures_get_a_unit_that_suits)
{
	assert_string_equal(show_ns(2031).text, "2.03 us");
	assert_string_equal(show_ns(999.7).text, "1.00 us");
	assert_string_equal(show_ns(99960).text, "100 us");
	assert_string_equal(show_bit_rate(399.84).text, "399.8 Gb/s");
	assert_string_equal(show_bytes(1500).text, "1500 B");
	assert_string_equal(show_count(1250000).text, "1.25 M");
}

TEST(lists_take_ranges_and_refuse_what_is_ambiguous)
{
	static const char *const refused[][3] = {
		{ "size", "4,096", "thousands" }, { "size", "8,,9", "empty" }, { "size", "1M..2", "below" },
		{ "size", "0", "between" },	  { "cpu", "0-300", "256" },   { "op", "wrte", "not one of" },
		{ "warmup", "1m", "minutes" },
	};
	struct settings settings;

	settings_preset(&settings);
	assert_int_equal(set(&settings, "size", "3..20, 4K,4", &(struct error){ 0 }), 0);
	assert_int_equal(settings.sizes.count, 6);
	assert_memory_equal(settings.sizes.item, ((uint64_t[]){ 3, 4, 8, 16, 20, 4096 }),
			    6 * sizeof(uint64_t));
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		struct error err = { 0 };

		assert_int_equal(set(&settings, refused[i][0], refused[i][1], &err), -1);
		assert_contains(err.message, refused[i][2]);
	}
	assert_int_equal(settings.sizes.count, 6);
}

static void check_travel(const struct settings *settings)
{
	json_t *sent = settings_for_peer(settings);
	struct settings far;

	assert_int_equal(settings_from_peer(&far, sent, &(struct error){ 0 }), 0);
	json_t *again = settings_for_peer(&far);

	/* These two are the far end's own, and it has no far end. */
	json_object_del(sent, "cpu");
	json_object_del(sent, "gid");
	assert_true(json_equal(sent, again));
	json_decref(sent);
	json_decref(again);
}

TEST(any_text_is_refused_by_name_or_reaches_the_peer_unchanged)
{
	static const char *const pieces[] = { "1", "2", "0", "16", "256", "k",	  "M",	  "ms", ",",   "..",
					      "-", ".", " ", "e",  "0x",  "\xff", "\033", "ud", "all", "%n" };
	uint64_t seed = 3, accepted = 0;

	for (int round = 0; round < 400; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
			for_each_option(option, tables[i]) {
				struct settings settings;
				struct error err = { 0 };
				char text[64] = "";

				for (uint64_t length = next_random(&seed) % 5; length--;)
					text_append(text, sizeof text, "%s",
						    pieces[next_random(&seed) % ARRAY_SIZE(pieces)]);
				settings_preset(&settings);
				if (option_set(option, &settings, text, &err) ||
				    settings_check(&settings, &err)) {
					assert_contains(err.message, option->name);
					assert_null(strpbrk(err.message, "\033\xff"));
					continue;
				}
				check_travel(&settings);
				accepted += option->kind != OPTION_FLAG && option->kind != OPTION_TEXT;
			}
		}
	}
	assert_true(accepted > 300);
}

TEST(no_text_travels_so_a_peer_can_name_no_file)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for_each_option(option, tables[i])
			assert_false(option->flags & OPTION_TRAVELS &&
				     (option->kind == OPTION_TEXT || option->kind == OPTION_TEXTS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantities_are_read_as_people_type_them),
		cmocka_unit_test(what_is_written_is_read_back_in_any_letter_case),
		cmocka_unit_test(figures_get_a_unit_that_suits),
		cmocka_unit_test(lists_take_ranges_and_refuse_what_is_ambiguous),
		cmocka_unit_test(any_text_is_refused_by_name_or_reaches_the_peer_unchanged),
		cmocka_unit_test(no_text_travels_so_a_peer_can_name_no_file),
	};

	setlocale(LC_CTYPE, "C.UTF-8");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
