/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * With ECMP, adaptive routing or no routes, a bad uplink spoils only some links of its leaf, and a bad spine
 * some links of all leaves. This finds the switches around which the bad links are most frequent.
 */
#include "fabric/multipath.h"

#include "util/fatal.h"

#include <math.h>

enum { LEAST_BAD_LINKS = 4, MOST_FAULTS = 32 };

/* The log of the likelihood ratio from which bad links do not gather at a switch by chance. */
#define SIGNIFICANT 12.0

struct link_tally {
	int64_t links, bad;
	int64_t near_links, near_bad; /* of those, the ones between leaves that share a spine */
	uint64_t hash;		      /* equal for two switches that the same bad links may cross */
};

struct score_sum {
	double scores;
	uint32_t links;
};

/* The links between two leaf groups. */
struct leaf_pair {
	uint32_t links, bad;
	struct score_sum crowded, conclusive; /* of the bad ones */
	bool explained;
};

struct multipath_search {
	const struct evidence *evidence;
	const struct fabric *fabric;
	bool by_routes;
	bool dead;			 /* it looks at the dead links, and not the slow ones */
	struct leaf_pair **pairs;	 /* by the two groups; a sender with no link has none */
	struct link_tally all, *tallies; /* for each part, the links that may cross it */
};

static struct leaf_pair *pair_of(struct multipath_search *s, const struct measured_link *link)
{
	struct leaf_pair **from = &s->pairs[s->fabric->ends[link->from].group];

	if (!*from)
		*from = new_array(s->fabric->group_count, struct leaf_pair);
	return &(*from)[s->fabric->ends[link->to].group];
}

static bool has_unknown_path(const struct multipath_search *s, const struct measured_link *link)
{
	const struct fabric *f = s->fabric;
	uint32_t from = f->groups[f->ends[link->from].group].leaf,
		 to = f->groups[f->ends[link->to].group].leaf;
	struct way_list list;

	if (from == to || from == NO_INDEX || to == NO_INDEX)
		return false;
	ways_find(&list, f, (struct end_pair){ link->from, link->to }, s->by_routes);
	return !list.whole || f->topology->logical;
}

static bool is_bad(const struct multipath_search *s, const struct measured_link *link)
{
	return link->score < s->evidence->limit && (link->score == 0) == s->dead;
}

static bool is_open(const struct multipath_search *s, const struct measured_link *link)
{
	const bool *on_bad_path = s->evidence->on_bad_path;

	if (!is_bad(s, link) || link->explained || !has_unknown_path(s, link))
		return false;
	return link_is_conclusive(s->evidence, link) ||
	       (on_bad_path && (on_bad_path[link->from] || on_bad_path[link->to]));
}

/* A slow link shows that nothing on its path is dead. A dead one shows nothing of what is slow. */
static bool is_good(const struct multipath_search *s, const struct measured_link *link)
{
	return link->score && !is_bad(s, link) && has_unknown_path(s, link);
}

static bool may_cross(const struct topology *t, uint32_t from, uint32_t to, uint32_t sw)
{
	uint64_t through = (uint64_t)switch_distance(t, from, sw) + switch_distance(t, to, sw);

	return sw == from || sw == to || through == switch_distance(t, from, to);
}

static void add_scores(struct score_sum *sum, struct score_sum more)
{
	sum->scores += more.scores;
	sum->links += more.links;
}

static void add_tally(struct link_tally *sum, const struct link_tally *part)
{
	sum->links += part->links;
	sum->bad += part->bad;
	sum->near_links += part->near_links;
	sum->near_bad += part->near_bad;
	sum->hash += part->hash;
}

/* @sign is 1 to count the links between two groups, and -1 to take them out again. */
static void tally_pair(struct multipath_search *s, uint32_t from, uint32_t to, int64_t sign)
{
	const struct leaf_group *groups = s->fabric->groups;
	const struct topology *t = s->fabric->topology;
	const struct leaf_pair *pair = &s->pairs[from][to];
	int64_t near = switch_distance(t, groups[from].leaf, groups[to].leaf) <= 2 ? sign : 0;
	struct link_tally change = { sign * pair->links, sign * pair->bad, near * pair->links,
				     near * pair->bad, pair->bad ? (uint64_t)sign * pair_hash(from, to) : 0 };
	struct link_tally *switches = &s->tallies[part_of_switch(s->fabric, groups[from].rail, 0)];

	add_tally(&s->all, &change);
	for (uint32_t sw = 0; sw < t->switch_count; sw++)
		if (may_cross(t, groups[from].leaf, groups[to].leaf, sw))
			add_tally(&switches[sw], &change);
}

#define for_each_open_pair(s, from, to)                                                                      \
	for (uint32_t from = 0; (from) < (s)->fabric->group_count; (from)++)                                 \
		for (uint32_t to = 0; (s)->pairs[from] && (to) < (s)->fabric->group_count; (to)++)           \
			if ((s)->pairs[from][to].links && !(s)->pairs[from][to].explained)

static void tally_links(struct multipath_search *s)
{
	const struct evidence *e = s->evidence;

	for (const struct measured_link *link = e->links; link < e->links + e->count; link++) {
		bool bad = is_open(s, link);

		if (!bad && !is_good(s, link))
			continue;
		struct leaf_pair *pair = pair_of(s, link);

		pair->links++;
		pair->bad += bad;
		if (bad)
			add_scores(link_is_conclusive(e, link) ? &pair->conclusive : &pair->crowded,
				   (struct score_sum){ link->score, 1 });
	}
	for_each_open_pair(s, from, to) tally_pair(s, from, to, 1);
}

static double log_likelihood(int64_t bad, int64_t links)
{
	double share = (double)bad / (double)links;

	return bad && bad < links ? (double)bad * log(share) + (double)(links - bad) * log(1 - share) : 0;
}

/* How much likelier the links are if those that may cross a switch are more often bad than the rest. */
static double significance(const struct link_tally *all, const struct link_tally *here)
{
	if (here->bad * all->links <= all->bad * here->links)
		return 0;
	double gain = log_likelihood(here->bad, here->links) +
		      log_likelihood(all->bad - here->bad, all->links - here->links) -
		      log_likelihood(all->bad, all->links);

	return gain < SIGNIFICANT ? 0 : gain;
}

static const struct fabric_switch *switch_of(const struct multipath_search *s, uint32_t part)
{
	return &s->fabric->topology->switches[part_from_number(s->fabric, part).index];
}

/* A part that is shared spoils its share of the links. Fewer than that are pairs with faults of their own. */
static bool could_be_at_fault(const struct multipath_search *s, uint32_t part)
{
	const struct link_tally *tally = &s->tallies[part];

	if (tally->bad < LEAST_BAD_LINKS)
		return false;
	/* A leaf's uplink would also have spoiled links within its pod, if enough were measured. */
	if (switch_of(s, part)->tier == 1 && !tally->near_bad &&
	    tally->near_links * tally->bad >= LEAST_BAD_LINKS / 2 * tally->links)
		return false;
	int64_t ports = s->fabric->topology->logical ? 8 : MAX(switch_of(s, part)->port_count, 2);

	return tally->bad * 2 * ports * ports >= tally->links;
}

/* Where nothing stands out, the widest statement is the one that is sure to be true. */
static bool is_likelier(const struct multipath_search *s, uint32_t part, uint32_t other)
{
	const struct link_tally *a = &s->tallies[part], *b = &s->tallies[other];
	double gain = significance(&s->all, a), other_gain = significance(&s->all, b);

	if (gain != other_gain)
		return gain > other_gain;
	if (a->bad != b->bad)
		return a->bad > b->bad;
	return switch_of(s, part)->tier > switch_of(s, other)->tier;
}

static void describe_fault(struct multipath_search *s, uint32_t chosen, struct located_fault *fault)
{
	const struct fabric *f = s->fabric;
	uint32_t sw = part_from_number(f, chosen).index;
	struct score_sum crowded = { 0 }, conclusive = { 0 };

	*fault = (struct located_fault){ .multipath = true,
					 .confirmed = true,
					 .links = (size_t)s->tallies[chosen].bad };
	for (uint32_t part = 0; part < part_count(f) && fault->suspect_count < FAULT_MAX_SUSPECTS; part++)
		if (s->tallies[part].bad && s->tallies[part].hash == s->tallies[chosen].hash &&
		    switch_of(s, part)->tier == switch_of(s, chosen)->tier)
			fault->suspects[fault->suspect_count++] = part;
	for_each_open_pair(s, from, to)
	{
		if (part_of_switch(f, f->groups[from].rail, sw) != chosen ||
		    !may_cross(f->topology, f->groups[from].leaf, f->groups[to].leaf, sw))
			continue;
		tally_pair(s, from, to, -1);
		s->pairs[from][to].explained = true;
		add_scores(&crowded, s->pairs[from][to].crowded);
		add_scores(&conclusive, s->pairs[from][to].conclusive);
		if (s->pairs[from][to].bad)
			fault->rail = f->groups[from].rail;
	}
	/* Links that shared the faulty part were slower than it is. */
	struct score_sum sum = conclusive.links ? conclusive : crowded;

	fault->score = (float)(sum.scores / sum.links);
}

static void choose_faults(struct multipath_search *s, struct location *location)
{
	for (int n = 0; n < MOST_FAULTS && location->count < LOCATE_MAX_FAULTS; n++) {
		uint32_t best = NO_INDEX;

		for (uint32_t part = 0; part < part_count(s->fabric); part++)
			if (could_be_at_fault(s, part) && (best == NO_INDEX || is_likelier(s, part, best)))
				best = part;
		if (best == NO_INDEX)
			return;
		describe_fault(s, best, &location->faults[location->count++]);
	}
}

static void search(struct location *location, const struct evidence *e, bool by_routes, bool dead)
{
	struct multipath_search s = { e, e->fabric, by_routes, dead };
	size_t open = 0;

	for (size_t i = 0; i < e->count && open < LEAST_BAD_LINKS; i++)
		open += is_open(&s, &e->links[i]);
	if (open < LEAST_BAD_LINKS)
		return;
	s.pairs = new_array(e->fabric->group_count, struct leaf_pair *);
	s.tallies = new_array(part_count(e->fabric), struct link_tally);
	tally_links(&s);
	choose_faults(&s, location);
	for (struct measured_link *link = e->links; link < e->links + e->count; link++)
		if (is_bad(&s, link) && !link->explained && has_unknown_path(&s, link))
			link->explained = pair_of(&s, link)->explained;
	for (uint32_t i = 0; i < e->fabric->group_count; i++)
		free(s.pairs[i]);
	free(s.pairs);
	free(s.tallies);
}

void multipath_faults_find(struct location *location, const struct evidence *e, bool by_routes)
{
	search(location, e, by_routes, true);
	search(location, e, by_routes, false);
}
