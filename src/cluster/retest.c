/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures chosen links of one rail again. A starved run can clear a link, and never counts against it. */
#include "cluster/retest.h"

#include "util/fatal.h"

#include <string.h>

enum { STARVED_TRIES = 6 };
enum { FEW_SUSPECTS = 8 }; /* so few are tried alone */
enum { SAMPLE = 4, NARROWING = 4, FEW_CLEARED_ONE_IN = 8 };
enum { LOOK_AHEAD_PER_HOST = 4 }; /* how far down the queue a turn looks for links that fit */

struct retest_queue {
	struct sweep_pass *pass;
	struct retest_sharing sharing;
	struct retest **tests;
	size_t count;
	unsigned *host_links;
	bool (*group_busy)[DIR_COUNT];
	struct turn_link *links; /* of this turn, and then of the next */
	struct link_reading *readings;
	size_t widest;
};

bool retest_reaches(const struct sweep_pass *p, float cell, float enough)
{
	if (cell <= 0 || !enough)
		return cell > 0;
	return p->out.flow->test == TEST_LAT ? cell <= enough : cell >= enough;
}

static bool take_if_it_fits(struct retest_queue *q, struct hop hop)
{
	const struct judgement *j = q->sharing.groups;
	uint32_t from = j ? j->hosts[hop.from].group : 0, to = j ? j->hosts[hop.to].group : 0;

	if (MAX(q->host_links[hop.from], q->host_links[hop.to]) >= q->sharing.links_per_host)
		return false;
	if (from != to) {
		if (q->group_busy[from][DIR_SEND] || q->group_busy[to][DIR_RECV])
			return false;
		q->group_busy[from][DIR_SEND] = q->group_busy[to][DIR_RECV] = true;
	}
	q->host_links[hop.from]++;
	q->host_links[hop.to]++;
	return true;
}

/* Moves the tests of one turn to @first and after, and makes their links. */
static struct link_turn fill_turn(struct retest_queue *q, size_t first, struct turn_link *links)
{
	uint32_t size = q->pass->matrix.size;
	size_t end = MIN(q->count, first + (size_t)size * q->sharing.links_per_host * LOOK_AHEAD_PER_HOST),
	       count = 0;

	memset(q->host_links, 0, size * sizeof *q->host_links);
	memset(q->group_busy, 0, size * sizeof *q->group_busy);
	for (size_t i = first; i < end && count < q->sharing.links; i++) {
		struct retest *test = q->tests[i];

		if (!take_if_it_fits(q, test->hop))
			continue;
		q->tests[i] = q->tests[first + count];
		q->tests[first + count] = test;
		links[count] = pass_link(q->pass, test->hop, test->path);
		links[count].heavy = test->heavy;
		links[count++].wants_row = test->wants_row && cluster_result_has_room(&q->pass->out);
	}
	return (struct link_turn){ q->pass->sweep->flow, links, count, .retest = true };
}

static int run_turn(struct retest_queue *q, const struct link_turn *turn, struct retest **tests)
{
	struct sweep_pass *p = q->pass;
	struct sweep *sweep = p->sweep;
	uint32_t turns = schedule_turns(&sweep->schedule);

	if (error_held(sweep->err) || p->retest_ns >= sweep->request->retest_ns)
		return -1;
	sweep_checkpoint(sweep);
	uint64_t began_ns = rdmm_monotonic_ns();

	sweep->runner->progress(sweep->runner->context, p->out.row, turns + p->retests++, turns);
	if (sweep_measure(sweep, turn, q->readings))
		return -1;
	p->retest_ns += rdmm_monotonic_ns() - began_ns;
	q->widest = MAX(q->widest, turn->count);
	for (size_t i = 0; i < turn->count; i++) {
		const struct link_reading *reading = &q->readings[i];
		/* A rank that is lost says as little of its partner as a starved run does. */
		bool counts = (!reading->starved && !reading->lost) ||
			      retest_reaches(p, reading->cell, tests[i]->enough);

		tests[i]->cell = reading->cell;
		tests[i]->starved = reading->starved;
		tests[i]->outcome = counts ? RETEST_MEASURED : RETEST_STARVED;
	}
	return 0;
}

static int run_queue(struct retest_queue *q)
{
	struct turn_link *spare = q->links + q->sharing.links;
	struct link_turn turn = fill_turn(q, 0, q->links);

	for (size_t done = 0; turn.count;) {
		struct link_turn next =
			fill_turn(q, done + turn.count, turn.links == spare ? q->links : spare);

		turn.next = next.count ? &next : NULL;
		if (run_turn(q, &turn, q->tests + done))
			return -1;
		done += turn.count;
		turn = next;
	}
	return 0;
}

static void keep_starved(struct retest_queue *q)
{
	size_t count = 0;

	for (size_t i = 0; i < q->count; i++)
		if (q->tests[i]->outcome == RETEST_STARVED)
			q->tests[count++] = q->tests[i];
	q->count = count;
}

size_t retest_run(struct sweep_pass *p, struct retest *tests, size_t count, struct retest_sharing sharing)
{
	sharing.links = p->out.layout->one_host ? 1 : MIN(sharing.links, count);
	struct retest_queue q = { p,
				  sharing,
				  new_array(count, struct retest *),
				  count,
				  new_array(p->matrix.size, unsigned),
				  memory_or_exit(calloc(p->matrix.size, sizeof *q.group_busy)),
				  new_array(2 * sharing.links, struct turn_link),
				  new_array(sharing.links, struct link_reading) };

	for (size_t i = 0; i < count; i++) {
		tests[i].outcome = RETEST_UNTESTED;
		q.tests[i] = &tests[i];
	}
	for (int tries = 0; tries < STARVED_TRIES && run_queue(&q) == 0; tries++)
		keep_starved(&q);
	free(q.tests);
	free(q.host_links);
	free(q.group_busy);
	free(q.links);
	free(q.readings);
	return q.widest;
}

struct trial_state {
	struct sweep_pass *pass;
	struct suspect_trial trial;
	struct suspect **open;
	size_t count;
	struct retest *tests;
	uint32_t path;
};

static void take_outcome(const struct sweep_pass *p, struct suspect *suspect, const struct retest *test)
{
	if (test->outcome != RETEST_MEASURED) {
		suspect->state = retest_undecided(test);
	} else if (retest_reaches(p, test->cell, suspect->enough)) {
		suspect->state = SUSPECT_CLEARED;
		suspect->figure = test->cell;
	} else if (test->cell > 0) {
		suspect->last[suspect->runs++ % SLOW_TRIES] = test->cell;
	}
}

/* Runs every @stride'th open suspect once, and returns how many that cleared. Narrows @width to what was
 * used. */
static size_t try_once(struct trial_state *t, size_t stride, size_t *width)
{
	size_t count = 0, cleared = 0, left = 0;

	for (size_t i = 0; i < t->count; i += stride) {
		const struct suspect *s = t->open[i];

		t->tests[count++] = (struct retest){ s->hops[s->runs % s->hop_count], t->path, s->heavy,
						     .wants_row = *width == 1, .enough = s->enough };
	}
	*width = retest_run(t->pass, t->tests, count, (struct retest_sharing){ *width, 1, t->trial.groups });
	for (size_t i = 0; i < count; i++) {
		take_outcome(t->pass, t->open[i * stride], &t->tests[i]);
		cleared += t->open[i * stride]->state == SUSPECT_CLEARED;
	}
	for (size_t i = 0; i < t->count; i++)
		if (t->open[i]->state == SUSPECT_OPEN)
			t->open[left++] = t->open[i];
	t->count = left;
	return cleared;
}

/* Returns whether the run counts against those that it did not clear. */
static bool try_all(struct trial_state *t, size_t *width)
{
	size_t tried = t->count, alone = 1;

	if (tried <= FEW_SUSPECTS)
		*width = 1;
	size_t cleared = try_once(t, 1, width);

	if (*width <= 1)
		return true;
	if (cleared * FEW_CLEARED_ONE_IN <= tried && !try_once(t, MAX(howmany(t->count, SAMPLE), 1), &alone))
		return true;
	*width = howmany(*width, NARROWING);
	return false;
}

void suspects_try(struct sweep_pass *p, struct suspect *suspects, size_t count, struct suspect_trial trial)
{
	struct trial_state t = { p, trial, new_array(count, struct suspect *), count,
				 new_array(count, struct retest) };
	size_t width = count;

	for (size_t i = 0; i < count; i++) {
		suspects[i].state = SUSPECT_OPEN;
		t.open[i] = &suspects[i];
	}
	for (unsigned runs = 0; t.count && runs < trial.runs;) {
		t.path = trial.other_paths ? runs + 1 : 0;
		runs += try_all(&t, &width);
	}
	for (size_t i = 0; i < t.count; i++) {
		struct suspect *s = t.open[i];

		s->state = SUSPECT_CONFIRMED;
		s->figure = median_of(s->last, MIN(s->runs, SLOW_TRIES), p->out.flow->test == TEST_LAT)
				    ?: s->figure;
	}
	free(t.open);
	free(t.tests);
}
