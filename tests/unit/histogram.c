/* SPDX-License-Identifier: BSD-2-Clause */
/* The histogram against sorted samples and plain arithmetic. */
#include "unit.h"

#include "lib/histogram.h"

#include <errno.h>

enum { PRECISION = 10, MOST = 2000 };

static struct rdmm_hist *new_hist(unsigned precision)
{
	return rdmm_hist_init(malloc(rdmm_hist_bytes(precision)), precision);
}

static int ascending(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void check_against(const struct rdmm_hist *hist, uint64_t *samples, size_t count)
{
	static const unsigned per_mille[] = { 1, 70, 500, 900, 990, 999 };
	long double sum = 0, squares = 0;
	uint64_t in_buckets = 0, value, found;
	size_t cursor = 0;

	qsort(samples, count, sizeof *samples, ascending);
	for (size_t i = 0; i < count; i++)
		sum += samples[i];
	for (size_t i = 0; i < count; i++)
		squares += (samples[i] - sum / count) * (samples[i] - sum / count);
	assert_int_equal(rdmm_hist_quantile(hist, 0), samples[0]);
	assert_int_equal(rdmm_hist_quantile(hist, 1), samples[count - 1]);
	assert_near(rdmm_hist_mean(hist), sum / count, 1e-12);
	assert_near(rdmm_hist_stdev(hist), sqrtl(squares / count), 1e-6);
	for (size_t i = 0; i < sizeof per_mille / sizeof *per_mille; i++) {
		size_t rank = (count * per_mille[i] + 999) / 1000;

		assert_near(rdmm_hist_quantile(hist, per_mille[i] / 1000.0), samples[rank - 1], 0.0005);
	}
	while ((found = rdmm_hist_next(hist, &cursor, &value)))
		in_buckets += found;
	assert_int_equal(in_buckets, count);
}

TEST(random_samples_agree_with_sorting_and_merging_loses_nothing)
{
	uint64_t seed = 1, samples[MOST];

	for (int round = 0; round < 200; round++) {
		struct rdmm_hist *whole = new_hist(PRECISION),
				 *parts[] = { new_hist(PRECISION), new_hist(PRECISION) };
		size_t count = 1 + next_random(&seed) % MOST;
		unsigned bits = 2 + next_random(&seed) % 54;

		for (size_t i = 0; i < count; i++) {
			unsigned shift = 64 - bits + next_random(&seed) % bits;

			samples[i] = next_random(&seed) >> shift;
			rdmm_hist_add(whole, samples[i]);
			rdmm_hist_add(parts[next_random(&seed) & 1], samples[i]);
		}
		check_against(whole, samples, count);
		assert_int_equal(rdmm_hist_merge(parts[0], parts[1]), 0);
		assert_memory_equal(parts[0], whole, rdmm_hist_bytes(PRECISION));
		free(whole);
		free(parts[0]);
		free(parts[1]);
	}
}

static struct rdmm_hist *of_two_values(uint64_t a, int a_times, uint64_t b, int b_times)
{
	struct rdmm_hist *hist = new_hist(PRECISION);

	for (int i = 0; i < a_times + b_times; i++)
		rdmm_hist_add(hist, i < a_times ? a : b);
	return hist;
}

TEST(stalls_and_jitter_show)
{
	struct rdmm_hist *stall = of_two_values(2000, 999, 5000000, 1),
			 *jitter = of_two_values(1100, 500, 2900, 500);
	struct rdmm_hist *stalls = of_two_values(2000, 990, 100000000, 10);

	assert_int_equal(stall->max, 5000000);
	assert_near(rdmm_hist_mean(stall), 6998, 1e-12);
	assert_near(rdmm_hist_stdev(jitter), 900, 1e-12);
	assert_near(rdmm_hist_stdev(stalls), (1e8 - 2000) * sqrt(0.01 * 0.99), 1e-9);
	free(stall);
	free(jitter);
	free(stalls);
}

TEST(sums_hold_past_64_bits)
{
	struct rdmm_hist *hist = of_two_values(5000, 1, 15000, 1), *copy = new_hist(PRECISION);

	for (int doubling = 0; doubling < 55; doubling++)
		rdmm_hist_merge(hist, memcpy(copy, hist, rdmm_hist_bytes(PRECISION)));
	assert_int_not_equal(hist->sum[1], 0);
	assert_near(rdmm_hist_mean(hist), 10000, 1e-12);
	assert_near(rdmm_hist_stdev(hist), 5000, 1e-9);
	free(hist);
	free(copy);
}

TEST(every_precision_takes_both_extremes_and_merges_only_with_its_like)
{
	struct rdmm_hist *other = new_hist(1);

	assert_int_equal(rdmm_hist_quantile(other, 0.5), 0);
	for (unsigned precision = 0; precision <= RDMM_HIST_MAX_PRECISION; precision++) {
		struct rdmm_hist *hist = new_hist(precision);

		rdmm_hist_add(hist, 0);
		rdmm_hist_add(hist, UINT64_MAX);
		assert_int_equal(rdmm_hist_merge(hist, other), precision == 1 ? 0 : -EINVAL);
		assert_true(rdmm_hist_quantile(hist, 1) == UINT64_MAX && hist->min == 0 && hist->count == 2);
		free(hist);
	}
	assert_int_equal(rdmm_hist_bytes(RDMM_HIST_MAX_PRECISION + 1), 0);
	free(other);
}

TEST(a_tick_hist_merges_into_the_same_histogram_as_its_values_make_also_after_clearing)
{
	static struct tick_hist ticks;
	uint64_t seed = 1;

	for (unsigned least_shift = 1; least_shift < 64; least_shift += 9) {
		struct rdmm_hist *direct = new_hist(TICK_HIST_PRECISION),
				 *merged = new_hist(TICK_HIST_PRECISION);

		for (int i = 0; i < 100000; i++) {
			unsigned shift = least_shift + next_random(&seed) % (64 - least_shift);
			uint64_t value = (i % 9 ? next_random(&seed) : UINT64_MAX) >> shift;

			tick_hist_record(&ticks, value, i % 2);
			rdmm_hist_add(direct, value);
		}
		hist_merge(merged, &ticks.hist);
		assert_memory_equal(direct, merged, rdmm_hist_bytes(TICK_HIST_PRECISION));
		tick_hist_clear(&ticks);
		free(direct);
		free(merged);
	}
}

TEST(a_span_that_ends_before_it_began_counts_as_zero)
{
	static struct tick_hist ticks;
	volatile uint64_t backwards = -5;
	struct rdmm_hist *hist = new_hist(TICK_HIST_PRECISION);

	hist_merge(hist, &ticks.hist);
	tick_hist_record(&ticks, backwards, true);
	hist_merge(hist, &ticks.hist);
	assert_int_equal(hist->count, 1);
	assert_int_equal(hist->max, 0);
	free(hist);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_samples_agree_with_sorting_and_merging_loses_nothing),
		cmocka_unit_test(stalls_and_jitter_show),
		cmocka_unit_test(sums_hold_past_64_bits),
		cmocka_unit_test(every_precision_takes_both_extremes_and_merges_only_with_its_like),
		cmocka_unit_test(
			a_tick_hist_merges_into_the_same_histogram_as_its_values_make_also_after_clearing),
		cmocka_unit_test(a_span_that_ends_before_it_began_counts_as_zero),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
