/* SPDX-License-Identifier: BSD-2-Clause */
/* Comes to a verdict on each rail's matrix of one flow. */
#include "cluster/verdict.h"

#include "cluster/diagnose.h"
#include "cluster/given_up.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/text.h"

/* If more than one link in so many is starved, the median may be too. */
enum { STARVED_ONE_IN = 3, STARVED_SAMPLE = 6 };
#define SAME_SCORE 0.9

/* If more than one link in so many is healthy only alone, that is congestion and not chance. */
enum { CONGESTED_ONE_IN = 10, LEAST_CONGESTED = 4 };

static bool median_is_starved(const struct sweep_pass *p, size_t measured)
{
	return !p->starved_hold && p->starved_count * STARVED_ONE_IN > measured;
}

static bool is_starved_but_healthy(const struct sweep_pass *p, const struct link_stats *stats, size_t cell)
{
	return p->starved[cell] && p->matrix.cells[cell] > 0 &&
	       !link_stats_is_slow(stats, p->matrix.cells[cell]);
}

/* Whether starved links that look healthy give no more when they run alone, going by a sample. */
static bool starved_figures_hold(struct sweep_pass *p, const struct link_stats *stats)
{
	size_t cells = (size_t)p->matrix.size * p->matrix.size, healthy = 0, count = 0;
	struct retest tests[STARVED_SAMPLE];
	unsigned same = 0, better = 0;

	for (size_t i = 0; i < cells; i++)
		healthy += is_starved_but_healthy(p, stats, i);
	if (healthy <= STARVED_SAMPLE)
		return false;
	for (size_t i = 0, seen = 0; i < cells && count < STARVED_SAMPLE; i++)
		if (is_starved_but_healthy(p, stats, i) && seen++ == count * healthy / STARVED_SAMPLE)
			tests[count++] = (struct retest){ { i / p->matrix.size, i % p->matrix.size } };
	retest_run(p, tests, count, RETEST_ALONE);
	for (const struct retest *test = tests; test < tests + count; test++) {
		if (test->outcome != RETEST_MEASURED || test->cell <= 0)
			continue;
		if (link_score_against(stats, link_stats_figure(stats, test->hop), test->cell) < SAME_SCORE)
			better++;
		else
			same += !test->starved;
	}
	return 2 * same >= STARVED_SAMPLE && better <= 1;
}

/* Gives each starved link one more run, alone, if its figure is short or the median needs it. */
static void measure_starved_again(struct sweep_pass *p)
{
	struct retest *tests = new_array(p->starved_count, struct retest);
	struct link_stats stats;
	size_t count = 0;

	pass_open_stats(p, &stats);
	p->starved_hold = median_is_starved(p, stats.measured) && starved_figures_hold(p, &stats);
	for (size_t i = 0; i < (size_t)p->matrix.size * p->matrix.size; i++) {
		struct hop hop = { i / p->matrix.size, i % p->matrix.size };
		float first = p->matrix.cells[i];

		if (p->starved[i] && !fault_map_unreachable(p->faults, hop) &&
		    (first <= 0 || link_stats_is_slow(&stats, first) || median_is_starved(p, stats.measured)))
			tests[count++] = (struct retest){ hop };
	}
	retest_run(p, tests, count, RETEST_ALONE);
	for (const struct retest *test = tests; test < tests + count; test++) {
		float first = link_stats_figure(&stats, test->hop);

		if (test->outcome == RETEST_MEASURED &&
		    (!test->starved || link_score(&stats, test->cell) > link_score(&stats, first)))
			pass_record(p, test->hop,
				    &(struct link_reading){ test->cell, .starved = test->starved });
	}
	link_stats_close(&stats);
	free(tests);
	p->retest_ns = 0;
}

/* If nothing works, no link is worse than another. But between two hosts, the path is the one link. */
static bool can_be_judged(const struct sweep_pass *p, const struct link_stats *stats)
{
	static const char *const on_the_path[] = { "connect", "greet", "arm", "run", NULL };

	return stats->measured ||
	       (p->matrix.size == 2 && text_find(on_the_path, p->out.first_failure.step) >= 0);
}

/* Puts the matrix into its row, as it was measured. Returns whether there is anything to judge. */
static bool finish_matrix(struct sweep_pass *p, struct error *no_link_works)
{
	bool contended = pattern_contends(p->sweep->schedule.pattern);
	struct link_stats stats;

	if (p->any_given_up)
		given_up_measure_again(p);
	/* Under contention a link's figure is its share, which it cannot give alone. */
	if (p->starved_count && !contended)
		measure_starved_again(p);
	pass_open_stats(p, &stats);
	if (contended)
		link_stats_set_standard(&stats, stats.median);
	pass_fill_row(p, p->out.row, &stats);
	p->in_row = true;
	bool judged = can_be_judged(p, &stats);

	if (!judged && !error_held(p->sweep->err))
		cluster_result_give_up(&p->out, no_link_works);
	link_stats_close(&stats);
	return judged;
}

static void check_hosts_had_links(struct sweep_pass *p, const bool *planned)
{
	for (uint32_t host = 0; host < p->matrix.size; host++)
		if (!planned[host] && !fault_map_unreachable(p->faults, (struct hop){ host, host }))
			cluster_result_not_judged(&p->out, "unmeasured",
						  "raise --rounds, or use --pattern pairs",
						  FORMAT("%s had no link to measure", p->out.names[host]));
}

/* Counts the links that the pattern does not have, and those of it that were left out with no finding. */
static void check_coverage(struct sweep_pass *p)
{
	const struct link_schedule *schedule = &p->sweep->schedule;
	struct hop *hops = new_array(schedule_width(schedule), struct hop), first = { 0 };
	bool *has_link = new_array(p->matrix.size, bool);
	size_t all = (size_t)p->matrix.size * (p->matrix.size - 1), planned = 0, left_out = 0;

	for (uint32_t turn = 0; turn < schedule_turns(schedule); turn++) {
		size_t count = schedule_rail_turn(schedule, p->out.rail, turn, hops);

		planned += count;
		for (const struct hop *hop = hops; hop < hops + count; hop++) {
			has_link[hop->from] = has_link[hop->to] = true;
			if (*matrix_cell(&p->matrix, hop->from, hop->to) == CELL_UNTRIED &&
			    !fault_map_marks(p->faults, *hop) && !left_out++)
				first = *hop;
		}
	}
	if (planned < all)
		object_add(p->out.row, "{sI}", "uncovered", (json_int_t)(all - planned));
	if (left_out)
		cluster_result_not_judged(&p->out, "unmeasured", "run the test again",
					  FORMAT("links that were not measured: %zu, such as %s to %s",
						 left_out, p->out.names[first.from], p->out.names[first.to]));
	check_hosts_had_links(p, has_link);
	free(has_link);
	free(hops);
}

/* Links that were slow in the matrix and healthy alone are cleared only if chance can explain them. */
static void report_congestion(struct diagnosis *d)
{
	const struct link_stats *s = &d->judgement.stats;
	struct unexplained_links *left = &d->left;
	bool widespread = left->cleared >= LEAST_CONGESTED &&
			  (left->cleared + left->untested) * CONGESTED_ONE_IN > s->measured &&
			  left->first_sum < s->limit * s->margin * left->alone_sum;

	if (s->lower_is_better || d->contended || d->pass->out.layout->one_host) {
		left->cleared += left->between_groups;
		return;
	}
	size_t links = left->between_groups + (widespread ? left->cleared : 0);

	if (widespread)
		left->cleared = 0;
	if (links)
		cluster_result_add_oversubscription(&d->pass->out, &d->judgement, links,
						    left->alone_sum / left->first_sum);
}

static void write_verdict(struct diagnosis *d)
{
	struct sweep_pass *p = d->pass;
	const struct fault_list *faults = &d->judgement.faults;

	for (size_t i = 0; i < faults->count; i++)
		cluster_result_add_fault(&p->out, &faults->items[i]);
	if (error_held(p->sweep->err))
		return;
	if (d->judgement.stats.standard > d->first_standard)
		json_object_set_new(p->out.row, "standard", cell_figure(d->judgement.stats.standard));
	report_congestion(d);
	cluster_result_add_unexplained(&p->out, &d->left);
	check_coverage(p);
	if (p->starved_count && median_is_starved(p, (size_t)number_at(p->out.row, "links")))
		cluster_result_not_judged(
			&p->out, "starved", STARVED_REMEDY,
			FORMAT("%zu links were starved of CPU time, too many to trust the median",
			       p->starved_count));
}

static struct diagnosis *best_like(struct diagnosis *all, size_t count, struct diagnosis *d)
{
	struct diagnosis *best = d;

	for (struct diagnosis *other = all; other < all + count; other++) {
		if (!cluster_result_rails_are_alike(&d->pass->out, &other->pass->out))
			result_warn_of(d->pass->out.result, "unlike_rails",
				       "check that each port has its full rate",
				       "the rails differ in kind or line rate, and each is compared only "
				       "with its like");
		else if (link_score(&best->judgement.stats, other->judgement.stats.standard) > 1)
			best = other;
	}
	return best;
}

void verdict_reach(struct sweep *sweep, struct error *no_link_works)
{
	struct diagnosis *all = new_array(sweep->layout->rail_count, struct diagnosis), *end = all;

	for (struct sweep_pass *p = sweep->passes; p < sweep->passes + sweep->layout->rail_count; p++)
		if (p->started && finish_matrix(p, no_link_works) && !error_held(sweep->err))
			diagnose_open(end++, p);
	for (struct diagnosis *d = all; d < end && !error_held(sweep->err); d++)
		diagnose(d, best_like(all, (size_t)(end - all), d));
	for (struct diagnosis *d = all; d < end; d++) {
		write_verdict(d);
		diagnose_close(d);
	}
	free(all);
}
