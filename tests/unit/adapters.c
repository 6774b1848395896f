/* SPDX-License-Identifier: BSD-2-Clause */
/* What the command adapters holds a rail to. */
#include "unit.h"

#include "measure/adapters/verdict.h"

static void a_starved_rail_cannot_hide_a_slow_one(UNUSED void **state)
{
	static const struct session three = { .pair_count = 3 };
	struct adapters_figures f = { &three, .alone = { { 16, 0, 1 }, { 10, 0, 0 }, { 10, 0, 1 } } };

	assert_true(figure_is_short(&f.alone[1], least_alone(&f, 1)));
	f.alone[1].gbps = 15;
	assert_false(figure_is_short(&f.alone[1], least_alone(&f, 1)));
	assert_true(figure_is_short(&f.alone[2], least_alone(&f, 2)));
}

static void one_fast_rail_makes_no_other_slow(UNUSED void **state)
{
	static const struct session three = { .pair_count = 3 };
	struct adapters_figures f = { &three, .alone = { { 16, 0, 1 }, { 10, 0, 1 }, { 10, 0, 1 } } };

	assert_false(figure_is_short(&f.alone[1], least_alone(&f, 1)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_starved_rail_cannot_hide_a_slow_one),
		cmocka_unit_test(one_fast_rail_makes_no_other_slow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
