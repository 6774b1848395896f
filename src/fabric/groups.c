/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A group starts as one host and all that are fast with it. The member that is slow with most of the others
 * leaves, until none is slow with many; then any host that is fast with them joins. Votes decide, and not
 * single links, since noise and uneven sharing make some links between groups fast.
 */
#include "fabric/groups.h"

#include "util/fatal.h"

#include <math.h>
#include <string.h>

#define MOST_SLOW_WITHIN 0.2 /* of a member's links to the other members */

enum { LEAST_SLOW_BETWEEN = 4 }; /* pairs; fewer are no more than bad pairs */
enum relation { UNKNOWN, FAST, SLOW, RELATION_COUNT };

struct votes {
	uint32_t of[RELATION_COUNT];
};

struct group_search {
	struct judgement *j;
	uint32_t size;
	uint8_t *relations;  /* for each pair: SLOW if either direction is */
	struct votes *votes; /* each host's relations with the members */
	bool *member, *taken;
	uint32_t *group_of;
	uint32_t group_count;
	uint32_t *slow_pairs; /* for each group, with the hosts outside it */
};

static bool is_blamed(const struct judgement *j, uint32_t host)
{
	return j->hosts[host].level[DIR_SEND] < 1 || j->hosts[host].level[DIR_RECV] < 1;
}

/* What the best links of a blamed host score; otherwise 1. */
static double own_score(const struct judgement *j, uint32_t host, enum link_dir dir)
{
	return j->hosts[host].level[dir] < 1 ? link_score(&j->stats, j->stats.hosts[host][dir].top) : 1;
}

static enum relation relation_of(const struct judgement *j, struct hop hop)
{
	float figure = link_stats_figure(&j->stats, hop);

	if (figure == CELL_UNTRIED || j->hosts[hop.from].unreachable || j->hosts[hop.to].unreachable)
		return UNKNOWN;
	double due = own_score(j, hop.from, DIR_SEND) * own_score(j, hop.to, DIR_RECV);

	return link_score(&j->stats, figure) < j->stats.limit * due ? SLOW : FAST;
}

static uint8_t *relations_of(const struct group_search *g, uint32_t host)
{
	return g->relations + (size_t)host * g->size;
}

static void fill_relations(struct group_search *g)
{
	for (uint32_t a = 0; a < g->size; a++) {
		for (uint32_t b = 0; b < a; b++) {
			enum relation out = relation_of(g->j, (struct hop){ a, b }),
				      back = relation_of(g->j, (struct hop){ b, a });

			relations_of(g, a)[b] = relations_of(g, b)[a] = MAX(out, back);
		}
	}
}

static double slow_share(struct votes votes)
{
	return votes.of[SLOW] ? (double)votes.of[SLOW] / (votes.of[SLOW] + votes.of[FAST]) : 0;
}

static void set_member(struct group_search *g, uint32_t host, bool member)
{
	const uint8_t *relations = relations_of(g, host);

	g->member[host] = member;
	for (uint32_t other = 0; other < g->size; other++)
		g->votes[other].of[relations[other]] += member ? 1 : -1;
}

/* Of equals the last leaves, as hosts on one switch tend to have neighbouring names. */
static bool drop_worst(struct group_search *g)
{
	uint32_t worst = 0;
	double most = 0;

	for (uint32_t host = 0; host < g->size; host++) {
		if (g->member[host] && slow_share(g->votes[host]) >= most) {
			most = slow_share(g->votes[host]);
			worst = host;
		}
	}
	if (most > MOST_SLOW_WITHIN)
		set_member(g, worst, false);
	return most > MOST_SLOW_WITHIN;
}

static bool add_fast(struct group_search *g)
{
	bool added = false;

	for (uint32_t host = 0; host < g->size; host++) {
		if (g->member[host] || g->taken[host] || !g->votes[host].of[FAST] ||
		    slow_share(g->votes[host]) > MOST_SLOW_WITHIN)
			continue;
		set_member(g, host, true);
		added = true;
	}
	return added;
}

/* Where many links are slow at random, some hosts are all fast with each other by chance. */
static bool is_beyond_chance(const struct group_search *g, struct votes outward)
{
	uint32_t runs = 0;
	double fast_pairs = 0;

	for (uint32_t host = 0; host < g->size; host++) {
		if (!g->member[host])
			continue;
		runs += !host || !g->member[host - 1];
		fast_pairs += g->votes[host].of[FAST] / 2.0;
	}
	return fast_pairs && runs * log(g->size) + fast_pairs * log(1 - slow_share(outward)) < 0;
}

static void grow_from(struct group_search *g, uint32_t first)
{
	struct votes outward = { 0 };

	memset(g->votes, 0, g->size * sizeof *g->votes);
	memset(g->member, 0, g->size * sizeof *g->member);
	for (uint32_t host = first; host < g->size; host++)
		if (host == first || (!g->taken[host] && relations_of(g, first)[host] == FAST))
			set_member(g, host, true);
	while (drop_worst(g))
		;
	while (add_fast(g))
		;
	for (uint32_t host = 0; host < g->size; host++) {
		if (g->member[host] || is_blamed(g->j, host))
			continue;
		outward.of[FAST] += g->votes[host].of[FAST];
		outward.of[SLOW] += g->votes[host].of[SLOW];
	}
	bool apart = outward.of[SLOW] >= LEAST_SLOW_BETWEEN && slow_share(outward) >= 0.5 &&
		     is_beyond_chance(g, outward);

	for (uint32_t host = 0; host < g->size; host++) {
		g->taken[host] |= g->member[host];
		if (g->member[host] && apart)
			g->group_of[host] = g->group_count;
	}
	if (apart)
		g->slow_pairs[g->group_count++] = outward.of[SLOW];
}

/* Adds @host's relations with each group's hosts to @votes. */
static void count_votes(const struct group_search *g, uint32_t host, struct votes *votes)
{
	for (uint32_t other = 0; other < g->size; other++)
		if (!is_blamed(g->j, other))
			votes[g->group_of[other]].of[relations_of(g, host)[other]]++;
}

/* A host that is slower than any uplink shows no group, so its neighbours' is the best guess. */
static uint32_t group_of_neighbours(const struct group_search *g, uint32_t host, uint32_t otherwise)
{
	if (!host || host + 1 == g->size || g->group_of[host - 1] != g->group_of[host + 1])
		return otherwise;
	return g->group_of[host - 1];
}

/* A host that no group took, since it is slow itself or with one member, joins the one it does best with. */
static void place_stray(struct group_search *g, uint32_t host, uint32_t largest)
{
	const double clearly = 1.0 / 3;
	uint32_t best = largest;

	memset(g->votes, 0, g->group_count * sizeof *g->votes);
	count_votes(g, host, g->votes);
	for (uint32_t group = 1; group < g->group_count; group++)
		if (g->votes[group].of[FAST] && slow_share(g->votes[group]) < slow_share(g->votes[best]))
			best = group;
	if (slow_share(g->votes[best]) + clearly <= slow_share(g->votes[largest]))
		g->group_of[host] = best;
	else if (is_blamed(g->j, host) && !g->j->hosts[host].unreachable) {
		uint32_t guess = group_of_neighbours(g, host, largest);

		g->group_of[host] = slow_share(g->votes[guess]) < clearly ? guess : largest;
	}
}

/* Of equals, the one with the first host. */
static uint32_t largest_group(const struct group_search *g, bool with_blamed)
{
	uint32_t *sizes = new_array(g->group_count, uint32_t), largest = g->group_of[0];

	for (uint32_t host = 0; host < g->size; host++)
		sizes[g->group_of[host]] += with_blamed || !is_blamed(g->j, host);
	for (uint32_t host = 0; host < g->size; host++)
		if (sizes[g->group_of[host]] > sizes[largest])
			largest = g->group_of[host];
	free(sizes);
	return largest;
}

static void merge(struct group_search *g, uint32_t group, uint32_t into)
{
	for (uint32_t host = 0; host < g->size; host++)
		if (g->group_of[host] == group)
			g->group_of[host] = into;
}

static int by_slow_pairs(const void *a, const void *b, void *slow_pairs)
{
	uint32_t first = ((uint32_t *)slow_pairs)[*(const uint32_t *)a],
		 second = ((uint32_t *)slow_pairs)[*(const uint32_t *)b];

	return (first > second) - (first < second);
}

/* In a sparse matrix healthy hosts fall apart too. So a group must be seen to be slow with the largest. */
static void merge_unproven(struct group_search *g, uint32_t largest)
{
	uint32_t *order = new_array(g->group_count, uint32_t);

	for (uint32_t group = 0; group < g->group_count; group++)
		order[group] = group;
	qsort_r(order, g->group_count, sizeof *order, by_slow_pairs, g->slow_pairs);
	for (const uint32_t *group = order; group < order + g->group_count; group++) {
		if (*group == largest)
			continue;
		memset(g->votes, 0, g->group_count * sizeof *g->votes);
		for (uint32_t host = 0; host < g->size; host++)
			if (g->group_of[host] == *group && !is_blamed(g->j, host))
				count_votes(g, host, g->votes);
		if (*group == 0 || slow_share(g->votes[largest]) < 0.5)
			merge(g, *group, largest);
	}
	free(order);
}

/* The largest becomes 0, and the others follow in the order of their hosts. */
static void number_groups(struct group_search *g)
{
	struct judgement *j = g->j;
	uint32_t *numbers = new_array(g->group_count, uint32_t), largest = largest_group(g, true);

	j->groups[0].size = 0;
	for (uint32_t host = 0; host < g->size; host++) {
		uint32_t *number = &numbers[g->group_of[host]];

		if (g->group_of[host] != largest && !*number)
			*number = j->group_count++;
		j->hosts[host].group = *number;
		j->groups[*number].size++;
	}
	free(numbers);
}

/* The median of the scores that are like the lowest tenth. */
static float lowest_level(float *scores, size_t count, double margin)
{
	float tenth = nth_of(scores, count, count / 10);
	size_t near = 0;

	for (size_t i = 0; i < count; i++)
		if (scores[i] * margin <= tenth)
			scores[near++] = scores[i];
	return median_of(scores, near, false);
}

/* From the links between @index and the largest group, leaving out hosts that are blamed. */
static void measure_group(struct judgement *j, uint32_t index, enum link_dir dir)
{
	const struct link_stats *s = &j->stats;
	struct host_group *group = &j->groups[index];
	float *figures = new_array((size_t)group->size * j->groups[0].size, float);
	size_t tried = 0, slow = 0, failed = 0;
	struct hop slow_hop = { 0 }, failed_hop = { 0 };

	for (uint32_t host = 0; host < s->matrix->size; host++) {
		if (j->hosts[host].group != index || j->hosts[host].level[dir] < 1)
			continue;
		for (uint32_t other = 0; other < s->matrix->size; other++) {
			struct hop hop = hop_of(host, dir, other);
			float figure = link_stats_figure(s, hop);

			if (j->hosts[other].group || j->hosts[other].level[!dir] < 1 ||
			    figure == CELL_UNTRIED)
				continue;
			tried++;
			if (figure == CELL_FAILED) {
				failed++;
				failed_hop = hop;
			} else if (link_stats_is_slow(s, figure)) {
				figures[slow++] = figure;
				slow_hop = hop;
			}
		}
	}
	group->bad_links += slow + failed;
	group->floor[dir] = 1;
	if (2 * failed > tried) {
		group->unreachable = true;
		group->figure[dir] = CELL_FAILED;
		group->sample[dir] = failed_hop;
	} else if (4 * slow > tried) {
		group->figure[dir] = median_of(figures, slow, s->lower_is_better);
		group->sample[dir] = slow_hop;
		for (size_t i = 0; i < slow; i++)
			figures[i] = (float)link_score(s, figures[i]);
		group->floor[dir] = lowest_level(figures, slow, s->margin);
	}
	free(figures);
}

/* A member is slow with at least half of the largest group, and so with a good share of all hosts. */
static bool may_have_groups(const struct judgement *j)
{
	uint32_t hosts = 0;

	for (uint32_t host = 0; host < j->stats.matrix->size; host++) {
		const struct host_stats *out = &j->stats.hosts[host][DIR_SEND],
					*in = &j->stats.hosts[host][DIR_RECV];
		uint32_t failed = out->failed + in->failed;

		hosts += !is_blamed(j, host) &&
			 10 * (out->slow + in->slow + failed) > out->measured + in->measured + failed;
	}
	return hosts > 1;
}

static void search(struct group_search *g)
{
	fill_relations(g);
	for (uint32_t host = 0; host < g->size; host++)
		g->taken[host] = is_blamed(g->j, host);
	for (uint32_t host = 0; host < g->size; host++)
		if (!g->taken[host])
			grow_from(g, host);
	uint32_t largest = largest_group(g, false);

	for (uint32_t host = 0; host < g->size && g->group_count > 1; host++)
		if (!g->group_of[host])
			place_stray(g, host, largest);
	merge_unproven(g, largest);
	number_groups(g);
}

void groups_find(struct judgement *j)
{
	uint32_t size = j->stats.matrix->size;

	if (!may_have_groups(j))
		return;
	/* Group 0 holds the hosts that are in no group yet. */
	struct group_search g = { .j = j,
				  .size = size,
				  .relations = new_array((size_t)size * size, uint8_t),
				  .votes = new_array(size, struct votes),
				  .member = new_array(size, bool),
				  .taken = new_array(size, bool),
				  .group_of = new_array(size, uint32_t),
				  .group_count = 1,
				  .slow_pairs = new_array(size, uint32_t) };

	search(&g);
	for (uint32_t group = 1; group < j->group_count; group++)
		for (enum link_dir dir = 0; dir < DIR_COUNT; dir++)
			measure_group(j, group, dir);
	free(g.relations);
	free(g.votes);
	free(g.member);
	free(g.taken);
	free(g.group_of);
	free(g.slow_pairs);
}
