/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each link is tested again with the flow label that it had, and so on the same path. If it is still bad it
 * is tried with others: the pair takes the blame only if none helps.
 */
#include "cluster/diagnose_links.h"

#include "util/fatal.h"

#include <math.h>

/* Each pair that is reported with its paths costs a run on each. */
enum { MOST_SURVEYS = 16 };

/* A bad uplink slows thousands of links. So many of each host are enough to blame it for the others too. */
enum { SAMPLE_PER_HOST = 32 };

struct link_list {
	struct bad_link *links;
	size_t count;
	struct unexplained_links unlisted; /* for want of room, or as their hosts are undecided */
};

static int worst_first(const void *a, const void *b, void *stats)
{
	double first = link_score(stats, ((const struct bad_link *)a)->figure),
	       second = link_score(stats, ((const struct bad_link *)b)->figure);

	return (first > second) - (first < second);
}

static void keep_worst(struct diagnosis *d, struct link_list *list)
{
	qsort_r(list->links, list->count, sizeof *list->links, worst_first, &d->judgement.stats);
	if (list->count > MOST_SUSPECTS) {
		list->unlisted.untested += list->count - MOST_SUSPECTS;
		list->count = MOST_SUSPECTS;
	}
}

/* A link says nothing new while one of its hosts could be neither blamed nor cleared. */
static enum suspect_state state_of_hosts(const struct diagnosis *d, struct hop hop)
{
	return MAX(d->hosts[hop.from][DIR_SEND], d->hosts[hop.to][DIR_RECV]);
}

static struct link_list list_unexplained(struct diagnosis *d, bool failed, const bool *settled)
{
	const struct link_stats *s = &d->judgement.stats;
	size_t most = MIN(failed ? s->failed : s->slow + s->failed, 2 * MOST_SUSPECTS);
	struct link_list list = { new_array(most, struct bad_link) };
	double cut_off = INFINITY;

	for (uint32_t from = 0; from < s->matrix->size && most; from++) {
		for (uint32_t to = 0; to < s->matrix->size; to++) {
			struct bad_link link = { { from, to }, *matrix_cell(s->matrix, from, to) };

			if ((link.figure == CELL_FAILED) != failed ||
			    !judge_is_unexplained(&d->judgement, link.hop) ||
			    fault_map_unreachable(d->pass->faults, link.hop))
				continue;
			if (settled && settled[(size_t)from * s->matrix->size + to])
				continue;
			if (state_of_hosts(d, link.hop) >= SUSPECT_STARVED)
				count_undecided(&list.unlisted, state_of_hosts(d, link.hop));
			else if (link_score(s, link.figure) >= cut_off)
				list.unlisted.untested++;
			else
				list.links[list.count++] = link;
			if (list.count == (size_t)2 * MOST_SUSPECTS) {
				keep_worst(d, &list);
				cut_off = link_score(s, list.links[list.count - 1].figure);
			}
		}
	}
	keep_worst(d, &list);
	return list;
}

static void count_unlisted(struct diagnosis *d, const struct link_list *list)
{
	d->left.starved += list->unlisted.starved;
	d->left.untested += list->unlisted.untested;
}

/* Returns the index of the first fault that it added. */
static size_t blame(struct diagnosis *d, struct link_list list, bool on_some_paths)
{
	size_t first = d->judgement.faults.count;

	for (const struct bad_link *link = list.links; link < list.links + list.count; link++)
		fault_map_add(d->pass->faults, link->hop,
			      link->figure == CELL_FAILED ? MARK_DEAD : MARK_SLOW);
	judge_blame_links(&d->judgement, list.links, list.count, on_some_paths);
	return first;
}

static void survey_from(struct diagnosis *d, size_t first)
{
	struct fault_list *faults = &d->judgement.faults;

	for (size_t i = first; i < MIN(faults->count, first + MOST_SURVEYS); i++) {
		struct link_fault *fault = &faults->items[i];
		double least = judge_least_score(&d->judgement, fault->sample);

		diagnosis_survey(d, fault, fault->unreachable ? 0 : diagnosis_figure_at(d, least));
	}
}

static void count_recovered(struct diagnosis *d, const struct retest *test)
{
	if (*pass_give_up(d->pass, test->hop) != GIVEN_UP && !d->left.recovered++)
		d->left.first_recovered = test->hop;
	*matrix_cell(&d->pass->matrix, test->hop.from, test->hop.to) = test->cell;
	if (!judge_is_unexplained(&d->judgement, test->hop))
		cluster_result_add_retested(&d->pass->out, test->hop, test->cell);
}

void diagnose_failed_links(struct diagnosis *d)
{
	struct link_list list = list_unexplained(d, true, NULL), dead = { list.links };
	struct retest *tests = new_array(list.count, struct retest);
	size_t count = 0;

	for (const struct bad_link *link = list.links; link < list.links + list.count; link++) {
		if (*pass_give_up(d->pass, link->hop) == FAILED_AGAIN)
			dead.links[dead.count++] = *link;
		else
			tests[count++] = (struct retest){ link->hop, .wants_row = true };
	}
	retest_run(d->pass, tests, count, RETEST_TO_REACH);
	for (const struct retest *test = tests; test < tests + count; test++) {
		if (fault_map_unreachable(d->pass->faults, test->hop))
			continue;
		if (test->outcome != RETEST_MEASURED)
			count_undecided(&d->left, retest_undecided(test));
		else if (test->cell > 0)
			count_recovered(d, test);
		else
			dead.links[dead.count++] = (struct bad_link){ test->hop, CELL_FAILED };
	}
	survey_from(d, blame(d, dead, false));
	count_unlisted(d, &list);
	free(tests);
	free(list.links);
}

static void count_cleared(struct diagnosis *d, const struct suspect *suspect)
{
	const struct judgement *j = &d->judgement;
	struct hop hop = suspect->hops[0];

	cluster_result_add_retested(&d->pass->out, hop, suspect->figure);
	if (d->pass->starved[(size_t)hop.from * d->pass->matrix.size + hop.to]) {
		d->left.cleared_starved++;
		return;
	}
	if (j->hosts[hop.from].group != j->hosts[hop.to].group)
		d->left.between_groups++;
	else
		d->left.cleared++;
	d->left.first_sum += link_stats_figure(&j->stats, hop);
	d->left.alone_sum += suspect->figure;
}

/* Moves those that were confirmed to the front, and returns how many they are. */
static size_t try_on_same_path(struct diagnosis *d, struct suspect *suspects, size_t count)
{
	size_t confirmed = 0;

	suspects_try(d->pass, suspects, count, (struct suspect_trial){ SLOW_TRIES, false, &d->judgement });
	for (const struct suspect *suspect = suspects; suspect < suspects + count; suspect++) {
		count_undecided(&d->left, suspect->state);
		if (suspect->state == SUSPECT_CLEARED)
			count_cleared(d, suspect);
		if (suspect->state == SUSPECT_CONFIRMED)
			suspects[confirmed++] = *suspect;
	}
	return confirmed;
}

/* Blames the links that another flow label cures, and leaves the others in @list. */
static void try_on_other_paths(struct diagnosis *d, struct suspect *suspects, struct link_list *list)
{
	struct suspect_trial trial = { (unsigned)d->pass->sweep->request->paths - 1, true, &d->judgement };
	struct link_list cured = { new_array(list->count, struct bad_link) };
	size_t left = 0;

	suspects_try(d->pass, suspects, list->count, trial);
	for (size_t i = 0; i < list->count; i++) {
		if (suspects[i].state == SUSPECT_CLEARED)
			cured.links[cured.count++] = list->links[i];
		else
			list->links[left++] = list->links[i];
	}
	list->count = left;
	survey_from(d, blame(d, cured, true));
	free(cured.links);
}

static void try_and_blame(struct diagnosis *d, struct link_list list)
{
	struct suspect *suspects = new_array(list.count, struct suspect);

	for (size_t i = 0; i < list.count; i++) {
		const struct bad_link *link = &list.links[i];
		float enough = diagnosis_figure_at(d, judge_least_score(&d->judgement, link->hop));

		suspects[i] = (struct suspect){ { link->hop }, 1, .enough = enough, .figure = link->figure };
	}
	list.count = try_on_same_path(d, suspects, list.count);
	for (size_t i = 0; i < list.count; i++)
		list.links[i] = (struct bad_link){ suspects[i].hops[0], suspects[i].figure };
	if (d->pass->out.layout->rails[d->pass->out.rail].has_flow_labels)
		try_on_other_paths(d, suspects, &list);
	survey_from(d, blame(d, list, false));
	free(suspects);
}

/* Keeps the worst few of each host, and marks them as @settled. Returns whether that left any out. */
static bool take_sample(struct link_list *list, uint32_t size, bool *settled)
{
	uint32_t *degrees = new_array(size, uint32_t);
	size_t all = list->count + list->unlisted.untested + list->unlisted.starved, taken = 0;

	for (const struct bad_link *link = list->links; link < list->links + list->count; link++) {
		if (MAX(degrees[link->hop.from], degrees[link->hop.to]) == SAMPLE_PER_HOST)
			continue;
		degrees[link->hop.from]++;
		degrees[link->hop.to]++;
		settled[(size_t)link->hop.from * size + link->hop.to] = true;
		list->links[taken++] = *link;
	}
	free(degrees);
	list->count = taken;
	return taken < all;
}

/* Gives a path's fault the other slow links of its hosts. */
static void extend_path(struct diagnosis *d, struct link_fault *fault, bool *settled)
{
	uint32_t size = d->pass->matrix.size;

	for (const uint32_t *host = fault->hosts; host < fault->hosts + fault->host_count; host++) {
		for (size_t i = 0; i < (size_t)size * DIR_COUNT; i++) {
			struct hop hop = hop_of(*host, i % DIR_COUNT, i / DIR_COUNT);
			bool *done = &settled[(size_t)hop.from * size + hop.to];

			if (*done || link_stats_figure(&d->judgement.stats, hop) <= 0 ||
			    !judge_is_unexplained(&d->judgement, hop))
				continue;
			*done = true;
			fault->links++;
			fault_map_add(d->pass->faults, hop, MARK_SLOW);
		}
	}
}

void diagnose_slow_links(struct diagnosis *d)
{
	struct fault_list *faults = &d->judgement.faults;
	uint32_t size = d->pass->matrix.size;
	bool *settled = new_array((size_t)size * size, bool);
	struct link_list list = list_unexplained(d, false, NULL);
	bool more = take_sample(&list, size, settled);
	size_t first = faults->count;

	try_and_blame(d, list);
	free(list.links);
	if (more) {
		for (struct link_fault *fault = faults->items + first; fault < faults->items + faults->count;
		     fault++)
			if (fault->kind == FAULT_PATH && !fault->both_ends)
				extend_path(d, fault, settled);
		list = list_unexplained(d, false, settled);
		/* With more than can be listed the verdict stays open, however long the retests go on. */
		if (list.count == MOST_SUSPECTS)
			d->left.untested += list.count;
		else
			try_and_blame(d, list);
		count_unlisted(d, &list);
		free(list.links);
	}
	free(settled);
}
