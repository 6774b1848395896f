/* SPDX-License-Identifier: BSD-2-Clause */
/* For each suspect, finds the link that crosses it and as few other suspects as can be. */
#include "fabric/deciding.h"

#include "util/fatal.h"

enum { MOST_TRIES_FOR_AN_END = 256 };

struct best_pair {
	struct end_pair pair;
	uint64_t merit; /* 0 while there is none */
	uint32_t alike; /* for a fault: how many of its suspects the pair crosses */
};

struct pair_search {
	struct location *location;
	const struct fabric *fabric;
	const float *levels;
	bool by_routes, any_dead;
	struct located_fault **fault_at; /* for each part, the fault that names it first */
	struct best_pair *best;		 /* for each way */
};

static bool is_suspect(const struct pair_search *s, uint32_t way)
{
	return s->levels[way] >= 0;
}

static const struct located_fault *fault_on(const struct pair_search *s, uint32_t way)
{
	return is_suspect(s, way) ? s->fault_at[way / 2] : NULL;
}

static bool dies_on_way_back(const struct pair_search *s, struct end_pair pair,
			     const struct located_fault *own)
{
	struct way_list back;

	ways_find(&back, s->fabric, (struct end_pair){ pair.to, pair.from }, s->by_routes);
	for (const uint32_t *way = back.ways; way < back.ways + back.count; way++)
		if (!s->levels[*way] && fault_on(s, *way) && fault_on(s, *way) != own)
			return true;
	return false;
}

static uint32_t count_alike(const struct located_fault *fault, const struct way_list *list)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < list->count; i++)
		for (uint32_t nth = 0; nth < fault->suspect_count; nth++)
			count += fault->suspects[nth] == list->ways[i] / 2;
	return count;
}

/* A link that crosses a fault will be bad, and so can only say something about that fault. */
static void try_pair(struct pair_search *s, struct end_pair pair)
{
	const struct located_fault *fault = NULL;
	struct way_list list;
	uint32_t suspects = 0;

	if (pair.from == pair.to)
		return;
	ways_find(&list, s->fabric, pair, s->by_routes);
	for (const uint32_t *way = list.ways; way < list.ways + list.count; way++) {
		if (fault && fault_on(s, *way))
			return;
		fault = fault ?: fault_on(s, *way);
		suspects += is_suspect(s, *way);
	}
	if (!suspects || (s->any_dead && dies_on_way_back(s, pair, fault)))
		return;
	struct best_pair offer = { pair, .alike = fault ? count_alike(fault, &list) : 0 };

	offer.merit =
		(uint64_t)(UINT16_MAX - (offer.alike << 8 | suspects)) << 32 | pair_hash(pair.from, pair.to);
	for (const uint32_t *way = list.ways; way < list.ways + list.count; way++)
		if (is_suspect(s, *way) && fault_on(s, *way) == fault && offer.merit > s->best[*way].merit)
			s->best[*way] = offer;
}

/* The ends of a group take the same paths, so those that are no suspects take turns to stand for all. */
static void try_group(struct pair_search *s, const struct leaf_group *group)
{
	const uint32_t *rail = s->fabric->by_leaf + group->rail_first;
	uint32_t *clear = new_array(group->count, uint32_t), clear_count = 0;
	uint32_t stride = howmany(group->rail_count, MOST_TRIES_FOR_AN_END);

	for (uint32_t i = 0; i < group->count; i++) {
		uint32_t end = s->fabric->by_leaf[group->first + i];

		if (!is_suspect(s, 2 * end)) {
			clear[clear_count++] = end;
			continue;
		}
		for (uint32_t to = i % stride; to < group->rail_count; to += stride)
			try_pair(s, (struct end_pair){ end, rail[to] });
		try_pair(s,
			 (struct end_pair){ end, s->fabric->by_leaf[group->first + (i + 1) % group->count] });
	}
	for (uint32_t to = 0; clear_count && to < group->rail_count; to++) {
		uint32_t turn = to % clear_count;

		if (clear[turn] == rail[to])
			turn = (turn + 1) % clear_count;
		try_pair(s, (struct end_pair){ clear[turn], rail[to] });
	}
	free(clear);
}

static void add_pair(struct located_fault *fault, struct end_pair pair)
{
	for (uint32_t i = 0; i < fault->pair_count; i++)
		if (fault->pairs[i].from == pair.from && fault->pairs[i].to == pair.to)
			return;
	if (fault->pair_count < FAULT_MAX_PAIRS)
		fault->pairs[fault->pair_count++] = pair;
}

static void list_fault_pairs(const struct pair_search *s, struct located_fault *fault)
{
	for (uint32_t nth = 0; nth < fault->suspect_count; nth++) {
		const struct best_pair *ways = &s->best[2 * (size_t)fault->suspects[nth]];
		const struct best_pair *best = &ways[ways[1].merit > ways[0].merit];

		if (best->merit && (best->alike < fault->suspect_count || !fault->confirmed))
			add_pair(fault, best->pair);
	}
}

void deciding_pairs_find(struct location *location, const struct fabric *fabric, const float *levels,
			 bool by_routes)
{
	size_t ways = 2 * (size_t)part_count(fabric);
	struct pair_search s = { location, fabric, levels, by_routes };

	s.fault_at = new_array(ways / 2, struct located_fault *);
	s.best = new_array(ways, struct best_pair);
	for (struct located_fault *fault = location->faults; fault < location->faults + location->count;
	     fault++) {
		s.fault_at[fault->suspects[0]] = fault;
		s.any_dead |= !fault->score;
	}
	for (uint32_t i = 0; location->count && i < fabric->group_count; i++)
		try_group(&s, &fabric->groups[i]);
	for (uint32_t i = 0; i < location->count; i++)
		list_fault_pairs(&s, &location->faults[i]);
	location->wanted = new_array(ways, struct end_pair);
	for (size_t way = 0; way < ways; way++)
		if (s.best[way].merit)
			location->wanted[location->wanted_count++] = s.best[way].pair;
	free(s.fault_at);
	free(s.best);
}
