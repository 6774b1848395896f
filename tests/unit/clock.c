/* SPDX-License-Identifier: BSD-2-Clause */
/* The clock's rate, and the verdict on a clock. */
#include "unit.h"

#include "host/clockcheck.h"

#include <unistd.h>

/* Whatever the scheduler does, the ticks lie between the inner and the outer pair of true readings. */
TEST(ticks_convert_to_the_monotonic_clocks_time_asleep_or_busy)
{
	for (int busy = 0; busy < 2; busy++) {
		struct rdmm_clock clock;

		assert_int_equal(rdmm_clock_init(&clock, RDMM_CLOCK_AUTO), 0);
		uint64_t outer = rdmm_monotonic_ns(), ticks = rdmm_clock_read(&clock),
			 inner = rdmm_monotonic_ns();

		while (rdmm_monotonic_ns() - inner < 50 * MILLISECOND)
			if (!busy)
				usleep(10000);
		inner = rdmm_monotonic_ns() - inner;
		ticks = rdmm_clock_read(&clock) - ticks;
		outer = rdmm_monotonic_ns() - outer;
		assert_in_range((uint64_t)((double)ticks * rdmm_clock_tick_ns(&clock)), inner - inner / 1000,
				outer + outer / 1000);
	}
}

TEST(a_clock_that_drifts_or_runs_backwards_is_not_trusted)
{
	struct error good = { 0 }, drifting = { 0 }, backward = { 0 };

	assert_int_equal(
		clock_check_judge(&(struct clock_check){ .drift_ppm = 120, .uncertainty_ppm = 30 }, &good),
		0);
	assert_int_equal(clock_check_judge(&(struct clock_check){ .drift_ppm = -120 }, &drifting), -1);
	assert_contains(drifting.message, "-120 ppm");
	assert_int_equal(
		clock_check_judge(&(struct clock_check){ .backward_steps = 1, .worst_backward_ns = 40 },
				  &backward),
		-1);
	assert_contains(backward.message, "40.0 ns");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ticks_convert_to_the_monotonic_clocks_time_asleep_or_busy),
		cmocka_unit_test(a_clock_that_drifts_or_runs_backwards_is_not_trusted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
