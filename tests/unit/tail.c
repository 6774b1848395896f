/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding a period in the slowest samples, and only where there is one. */
#include "unit.h"

#include "result/tail.h"

#include <stdlib.h>

enum { KEPT = 512, MEDIAN_NS = 2000 };

static struct tail_sample samples[KEPT];
static unsigned short seed[3];

/* Every @period seconds, give or take @jitter of it, of which @share are kept. The rest are at random. */
static struct tail tail_of(double seconds, double period, double jitter, double share)
{
	size_t count = 0;
	double at = period;

	while (period && at < seconds && count < KEPT) {
		if (erand48(seed) < share)
			samples[count++] = (struct tail_sample){ at, 100000 * (1 + erand48(seed) / 10) };
		at += period * (1 + jitter * (erand48(seed) - 0.5));
	}
	for (; count < KEPT; count++)
		samples[count] =
			(struct tail_sample){ seconds * erand48(seed), 5000 / (erand48(seed) + 0.01) / 4 };
	return tail_from_samples(samples, KEPT, MEDIAN_NS, 2, 2 * MEDIAN_NS);
}

TEST(a_period_is_found_among_noise)
{
	for (int trial = 0; trial < 20; trial++)
		assert_in_range(tail_of(1, 0.01, 0.01, 1).period_ns, 9.95e6, 10.05e6);
}

TEST(a_long_run_keeps_only_some_of_the_stalls)
{
	for (int trial = 0; trial < 10; trial++)
		assert_in_range(tail_of(60, 0.01, 0, 0.085).period_ns, 9.99e6, 10.01e6);
}

TEST(samples_at_random_have_no_period)
{
	for (int trial = 0; trial < 40; trial++)
		assert_true(tail_of(1, 0, 0, 0).period_ns == 0);
}

TEST(the_slowest_come_first_and_fast_ones_are_left_out)
{
	struct tail_sample few[] = { { 0.1, 3000 }, { 0.2, 12000 }, { 0.3, 52000 } };
	struct tail tail = tail_from_samples(few, ARRAY_SIZE(few), MEDIAN_NS, 2, 4000);

	assert_int_equal(tail.count, 2);
	assert_true(tail.slowest[0].at_seconds == 0.3 && tail.slowest[1].at_seconds == 0.2);
	assert_in_range(tail.extra_seconds * 1e9, 119999, 120001);
}

TEST(bytes_sent_again_are_not_retries)
{
	json_auto_t *counters = json_pack("{si si}", "retrans_pkts", 2, "retrans_bytes", 8192);

	assert_int_equal(usage_count_retries(&(struct usage){ .counters = counters }), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_period_is_found_among_noise),
		cmocka_unit_test(a_long_run_keeps_only_some_of_the_stalls),
		cmocka_unit_test(samples_at_random_have_no_period),
		cmocka_unit_test(the_slowest_come_first_and_fast_ones_are_left_out),
		cmocka_unit_test(bytes_sent_again_are_not_retries),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
