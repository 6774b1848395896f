/* SPDX-License-Identifier: BSD-2-Clause */
/* A link that was given up may only be slow, so it is measured again before the matrix counts it as failed.
 */
#include "cluster/given_up.h"

#include "cluster/retest.h"
#include "util/fatal.h"

struct second_try {
	struct sweep_pass *pass;
	unsigned *failures; /* of each host's links, with their whole time-out */
	bool *busy;	    /* each host that is in @tests */
	struct retest *tests;
	size_t count;
	bool any_worked;
};

static bool is_free(const struct second_try *t, uint32_t host)
{
	return !t->busy[host] && t->failures[host] < (t->pass->hosts[host].worked ? 2 : 1);
}

static void add_test(struct second_try *t, struct hop hop)
{
	if (is_free(t, hop.from) && is_free(t, hop.to) && !fault_map_unreachable(t->pass->faults, hop)) {
		t->busy[hop.from] = t->busy[hop.to] = true;
		t->tests[t->count++] = (struct retest){ hop, .wants_row = true };
	}
}

/* Links that were given up and have not been tried again, and those of the pattern that were left out. */
static void plan_turn(struct second_try *t)
{
	struct sweep_pass *p = t->pass;
	const struct link_schedule *schedule = &p->sweep->schedule;
	struct hop *hops = new_array(schedule_width(schedule), struct hop);

	t->count = 0;
	for (uint32_t turn = 0; turn < schedule_turns(schedule); turn++) {
		size_t count = schedule_rail_turn(schedule, p->out.rail, turn, hops);

		for (const struct hop *hop = hops; hop < hops + count; hop++) {
			bool left_out =
				t->any_worked && *matrix_cell(&p->matrix, hop->from, hop->to) == CELL_UNTRIED;

			if (*pass_give_up(p, *hop) == GIVEN_UP || (left_out && pass_is_worth_trying(p, *hop)))
				add_test(t, *hop);
		}
	}
	free(hops);
}

static void record(struct second_try *t, const struct retest *test)
{
	struct sweep_pass *p = t->pass;
	struct hop hop = test->hop;
	bool worked = test->cell > 0;

	t->busy[hop.from] = t->busy[hop.to] = false;
	t->failures[hop.from] += !worked;
	t->failures[hop.to] += !worked;
	t->any_worked |= worked;
	if (test->outcome != RETEST_MEASURED)
		return;
	if (*pass_give_up(p, hop) == GIVEN_UP)
		*pass_give_up(p, hop) = worked ? NOT_GIVEN_UP : FAILED_AGAIN;
	pass_record(p, hop, &(struct link_reading){ test->cell, .starved = test->starved });
}

void given_up_measure_again(struct sweep_pass *p)
{
	uint32_t size = p->matrix.size;
	struct second_try t = { p, new_array(size, unsigned), new_array(size, bool),
				new_array(size, struct retest) };

	for (plan_turn(&t); t.count; plan_turn(&t)) {
		retest_run(p, t.tests, t.count, (struct retest_sharing){ t.count, 1 });
		for (const struct retest *test = t.tests; test < t.tests + t.count; test++)
			record(&t, test);
	}
	free(t.failures);
	free(t.busy);
	free(t.tests);
	p->retest_ns = 0;
}
