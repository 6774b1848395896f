/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the fewest parts that explain the bad links.
 *
 * A link is as fast as the slowest part on its path. So one good link clears all that it crosses, and a part
 * can be no slower than the best links through it: their score is its level. A part that is not cleared
 * explains the links through it that are about at its level. The part that explains most is taken first.
 */
#include "fabric/locate.h"

#include "fabric/deciding.h"
#include "fabric/multipath.h"
#include "util/fatal.h"

#include <string.h>

#define BEST_LINKS 0.8F	 /* those within this share of a way's best make its level */
#define SAME_LEVEL 0.75F /* a link below this share of a level has another cause as well */
#define AT_LEVEL 0.9F	 /* a part is named only for links of which one reaches this share of its level */
#define NOT_SUSPECT (-1.0F)
enum { LEAST_TO_DOUBT_ROUTES = 8, BORDERLINE_ONE_IN = 32 };

/* Lists, end to end: list N is from items[starts[N]] to just before items[starts[N + 1]]. */
struct index_lists {
	size_t *starts;
	uint32_t *items;
};

#define for_each_in(item, lists, nth)                                                                        \
	for (const uint32_t *(item) = (lists)->items + (lists)->starts[nth];                                 \
	     (item) < (lists)->items + (lists)->starts[(nth) + 1]; (item)++)

struct locator {
	const struct evidence *evidence;
	bool by_routes;
	uint32_t parts;
	float *levels; /* for each way */

	uint32_t *bad; /* the bad links; "link" below is a place in this */
	uint32_t bad_count;
	struct index_lists parts_of_link, links_of_part; /* which explains which */
	uint16_t *causes;				 /* for each link, how many chosen parts explain it */
	uint32_t chosen[LOCATE_MAX_FAULTS], chosen_count;
};

/* Whether the way back can make a link bad. A dead one does, as the acknowledgements take it. */
static void list_ways(const struct locator *l, const struct measured_link *link, struct way_list *list)
{
	const struct fabric *fabric = l->evidence->fabric;

	ways_find(list, fabric, (struct end_pair){ link->from, link->to }, l->by_routes);
	if (!link->round_trip && link->score)
		return;
	uint32_t *back = list->ways + list->count;

	ways_add(list, fabric, (struct end_pair){ link->to, link->from }, l->by_routes);
	/* A host may be slow in one role alone: the target's CPU has no part in a read. */
	if (link->score && l->evidence->kind == SCORE_LATENCY) {
		list->count -= 2;
		memmove(back, back + 2, (size_t)(list->ways + list->count - back) * sizeof *back);
	}
}

static float *find_best_scores(const struct locator *l)
{
	const struct evidence *e = l->evidence;
	float *best = new_array(2 * (size_t)l->parts, float);
	struct way_list list;

	for (const struct measured_link *link = e->links; link < e->links + e->count; link++) {
		list_ways(l, link, &list);
		for (uint32_t i = 0; i < list.count; i++)
			best[list.ways[i]] = MAX(best[list.ways[i]], link->score);
	}
	return best;
}

/* The best links through one way. */
struct level_sum {
	double scores;
	uint32_t links, bad;
};

/* A part at the limit has many links that miss it by a little. It is then their one cause. */
static float level_of(const struct level_sum *sum, float limit)
{
	if (!sum->links)
		return NOT_SUSPECT;
	float level = (float)(sum->scores / sum->links);
	bool borderline = sum->bad > 1 && sum->bad >= sum->links / BORDERLINE_ONE_IN;

	return level < limit || borderline ? level : NOT_SUSPECT;
}

/* Noise must not clear a part that is just too slow, so a good link is one that is well above the limit. */
static void find_levels(struct locator *l)
{
	const struct evidence *e = l->evidence;
	float *best = find_best_scores(l), good = (1 + e->limit) / 2;
	struct level_sum *sums = new_array(2 * (size_t)l->parts, struct level_sum);
	struct way_list list;

	for (const struct measured_link *link = e->links; link < e->links + e->count; link++) {
		if (link->score >= good)
			continue;
		list_ways(l, link, &list);
		for (const uint32_t *way = list.ways; way < list.ways + list.count; way++) {
			if (best[*way] < good && link->score >= BEST_LINKS * best[*way]) {
				sums[*way].scores += link->score;
				sums[*way].links++;
				sums[*way].bad += link->score < e->limit;
			}
		}
	}
	for (uint32_t way = 0; way < 2 * l->parts; way++)
		best[way] = level_of(&sums[way], e->limit);
	l->levels = best;
	free(sums);
}

static bool level_explains(float level, float score)
{
	if (!score)
		return !level;
	return level > 0 && score >= SAME_LEVEL * level;
}

/* Puts the parts that explain @link at @parts, each once, and returns how many they are. */
static uint32_t list_explaining(const struct locator *l, const struct measured_link *link, uint32_t *parts)
{
	struct way_list list;
	uint32_t count = 0;

	list_ways(l, link, &list);
	for (const uint32_t *way = list.ways; way < list.ways + list.count; way++) {
		uint32_t seen = 0;

		if (!level_explains(l->levels[*way], link->score))
			continue;
		while (seen < count && parts[seen] != *way / 2)
			seen++;
		parts[seen] = *way / 2;
		count += seen == count;
	}
	return count;
}

static struct measured_link *link_at(const struct locator *l, uint32_t link)
{
	return &l->evidence->links[l->bad[link]];
}

static void list_parts_of_links(struct locator *l)
{
	struct index_lists *lists = &l->parts_of_link;
	size_t room = LINK_MAX_WAYS;

	lists->starts = new_array(l->bad_count + 1, size_t);
	lists->items = new_array(room, uint32_t);
	for (uint32_t link = 0; link < l->bad_count; link++) {
		size_t used = lists->starts[link];

		if (room < used + LINK_MAX_WAYS) {
			room *= 2;
			lists->items = memory_or_exit(reallocarray(lists->items, room, sizeof *lists->items));
		}
		lists->starts[link + 1] = used + list_explaining(l, link_at(l, link), lists->items + used);
	}
}

static void list_links_of_parts(struct locator *l)
{
	struct index_lists *lists = &l->links_of_part;

	lists->starts = new_array(l->parts + 1, size_t);
	lists->items = new_array(l->parts_of_link.starts[l->bad_count], uint32_t);
	for (uint32_t link = 0; link < l->bad_count; link++)
		for_each_in(part, &l->parts_of_link, link)
			lists->starts[*part]++;
	for (uint32_t part = 1; part <= l->parts; part++)
		lists->starts[part] += lists->starts[part - 1];
	for (uint32_t link = 0; link < l->bad_count; link++)
		for_each_in(part, &l->parts_of_link, link)
			lists->items[--lists->starts[*part]] = link;
}

static void choose_parts(struct locator *l)
{
	size_t *gains = new_array(l->parts, size_t);

	for (uint32_t part = 0; part < l->parts; part++)
		gains[part] = l->links_of_part.starts[part + 1] - l->links_of_part.starts[part];
	while (l->chosen_count < LOCATE_MAX_FAULTS) {
		uint32_t best = 0;

		for (uint32_t part = 1; part < l->parts; part++)
			if (gains[part] > gains[best])
				best = part;
		if (!gains[best])
			break;
		l->chosen[l->chosen_count++] = best;
		for_each_in(link, &l->links_of_part, best)
			if (!l->causes[*link]++)
				for_each_in(part, &l->parts_of_link, *link)
					gains[*part]--;
	}
	free(gains);
}

static bool is_at_level(const struct locator *l, uint32_t part, const struct measured_link *link)
{
	const float *levels = &l->levels[2 * (size_t)part];

	for (int way = 0; way < 2; way++)
		if (level_explains(levels[way], link->score) && link->score >= AT_LEVEL * levels[way])
			return true;
	return false;
}

/*
 * An early choice may explain nothing that the later ones do not. And a host on a slow leaf has that leaf's
 * level, so noise may leave it a few links that are slower for yet another reason.
 */
static void drop_needless_parts(struct locator *l)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < l->chosen_count; i++) {
		bool needed = false;

		for_each_in(link, &l->links_of_part, l->chosen[i])
			needed |= l->causes[*link] == 1 && is_at_level(l, l->chosen[i], link_at(l, *link));
		if (needed)
			l->chosen[kept++] = l->chosen[i];
		else
			for_each_in(link, &l->links_of_part, l->chosen[i])
				l->causes[*link]--;
	}
	l->chosen_count = kept;
}

/* Another part is a suspect if it explains all the links that only @chosen does. @shared starts zeroed. */
static void describe_fault(const struct locator *l, uint32_t chosen, uint32_t *shared,
			   struct located_fault *fault)
{
	const struct fabric *fabric = l->evidence->fabric;
	const float *levels = &l->levels[2 * (size_t)chosen];
	uint32_t own = 0, example = 0;

	for_each_in(link, &l->links_of_part, chosen) {
		fault->links++;
		if (l->causes[*link] > 1)
			continue;
		own++;
		example = *link;
		fault->score += (link_at(l, *link)->score - fault->score) / (float)own;
		fault->confirmed |= link_is_conclusive(l->evidence, link_at(l, *link));
		for_each_in(part, &l->parts_of_link, *link)
			shared[*part]++;
	}
	fault->rail = fabric->ends[link_at(l, example)->from].rail;
	fault->ways[0] = levels[0] != NOT_SUSPECT;
	fault->ways[1] = levels[1] != NOT_SUSPECT;
	fault->suspects[fault->suspect_count++] = chosen;
	for_each_in(part, &l->parts_of_link, example)
		if (*part != chosen && shared[*part] == own && fault->suspect_count < FAULT_MAX_SUSPECTS)
			fault->suspects[fault->suspect_count++] = *part;
	memset(shared, 0, l->parts * sizeof *shared);
}

/* A link that crosses a slow part and is slower still has shared it with other traffic. */
static void mark_explained(const struct locator *l, const struct location *location)
{
	bool *faulty = new_array(l->parts, bool);
	struct way_list list;

	for (uint32_t i = 0; i < l->chosen_count; i++)
		faulty[l->chosen[i]] = location->faults[i].confirmed;
	for (uint32_t i = 0; i < l->bad_count; i++) {
		struct measured_link *link = link_at(l, i);

		link->explained = false;
		for_each_in(part, &l->parts_of_link, i)
			link->explained |= faulty[*part];
		if (link->explained || !link->score)
			continue;
		list_ways(l, link, &list);
		for (const uint32_t *way = list.ways; way < list.ways + list.count; way++)
			link->explained |= faulty[*way / 2] && l->levels[*way] > 0;
	}
	free(faulty);
}

static void describe_faults(const struct locator *l, struct location *location)
{
	uint32_t *shared = new_array(l->parts, uint32_t);

	for (uint32_t i = 0; i < l->chosen_count; i++)
		describe_fault(l, l->chosen[i], shared, &location->faults[location->count++]);
	free(shared);
}

static size_t count_conclusive(const struct locator *l, bool only_unexplained)
{
	size_t count = 0;

	for (uint32_t i = 0; i < l->bad_count; i++)
		count += link_is_conclusive(l->evidence, link_at(l, i)) &&
			 !(only_unexplained && link_at(l, i)->explained);
	return count;
}

/* Returns how many of the conclusive links are left unexplained. */
static size_t explain(struct locator l, bool by_routes, struct location *location)
{
	location_close(location);
	location->faults = new_array(LOCATE_MAX_FAULTS, struct located_fault);
	l.by_routes = by_routes;
	l.causes = new_array(l.bad_count, uint16_t);
	find_levels(&l);
	list_parts_of_links(&l);
	list_links_of_parts(&l);
	choose_parts(&l);
	drop_needless_parts(&l);
	describe_faults(&l, location);
	mark_explained(&l, location);
	deciding_pairs_find(location, l.evidence->fabric, l.levels, by_routes);
	multipath_faults_find(location, l.evidence, by_routes);
	for (uint32_t i = 0; i < l.bad_count; i++)
		location->unexplained += !link_at(&l, i)->explained;
	free(l.levels);
	free(l.causes);
	free(l.parts_of_link.starts);
	free(l.parts_of_link.items);
	free(l.links_of_part.starts);
	free(l.links_of_part.items);
	return count_conclusive(&l, true);
}

/* The tables do not say whether routing is adaptive, or has changed since. The bad links do. */
static void explain_with_or_without_routes(const struct locator *l, struct location *location)
{
	size_t left = explain(*l, true, location);

	if (!l->evidence->fabric->topology->has_routes || left < LEAST_TO_DOUBT_ROUTES ||
	    left < count_conclusive(l, false) / 4)
		return;
	if (explain(*l, false, location) < left / 2)
		location->routes_ignored = true;
	else
		explain(*l, true, location);
}

void locate(struct location *location, const struct evidence *e)
{
	struct locator l = { e, .parts = part_count(e->fabric), .bad = new_array(e->count, uint32_t) };

	*location = (struct location){ new_array(0, struct located_fault) };
	for (size_t i = 0; i < e->count; i++) {
		e->links[i].explained = false;
		if (e->links[i].score < e->limit)
			l.bad[l.bad_count++] = (uint32_t)i;
	}
	if (l.bad_count)
		explain_with_or_without_routes(&l, location);
	free(l.bad);
}

void location_close(struct location *location)
{
	free(location->faults);
	free(location->wanted);
	*location = (struct location){ 0 };
}
