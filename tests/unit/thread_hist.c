/* SPDX-License-Identifier: BSD-2-Clause */
/* A thread's histogram holds what the public one would. */
#include "unit.h"

#include "lib/thread_hist.h"

static struct rdmm_hist *new_hist(void)
{
	return rdmm_hist_init(test_malloc(rdmm_hist_bytes(THREAD_HIST_PRECISION)), THREAD_HIST_PRECISION);
}

TEST(a_thread_hist_folds_into_the_same_histogram_as_its_values_make_also_after_clearing)
{
	static struct thread_hist hist_slot;
	uint64_t seed = 1;

	for (unsigned least_shift = 1; least_shift < 64; least_shift += 9) {
		struct rdmm_hist *direct = new_hist(), *folded = new_hist();

		for (int i = 0; i < 100000; i++) {
			unsigned shift = least_shift + next_random(&seed) % (64 - least_shift);
			uint64_t value = (i % 9 ? next_random(&seed) : UINT64_MAX) >> shift;

			thread_hist_record(&hist_slot, value, i % 2);
			rdmm_hist_add(direct, value);
		}
		thread_hist_fold(folded, &hist_slot);
		assert_memory_equal(direct, folded, rdmm_hist_bytes(THREAD_HIST_PRECISION));
		thread_hist_clear(&hist_slot);
		test_free(direct);
		test_free(folded);
	}
}

TEST(a_span_that_ends_before_it_began_counts_as_zero)
{
	static struct thread_hist hist_slot;
	volatile uint64_t backwards = -5;
	struct rdmm_hist *hist = new_hist();

	thread_hist_fold(hist, &hist_slot);
	thread_hist_record(&hist_slot, backwards, true);
	thread_hist_fold(hist, &hist_slot);
	assert_int_equal(hist->count, 1);
	assert_int_equal(hist->max, 0);
	test_free(hist);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_thread_hist_folds_into_the_same_histogram_as_its_values_make_also_after_clearing),
		cmocka_unit_test(a_span_that_ends_before_it_began_counts_as_zero),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
