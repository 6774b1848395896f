/* SPDX-License-Identifier: BSD-2-Clause */
/* Fills each round with the links that cross the most ways that have had no traffic yet. */
#include "fabric/cover.h"

#include "util/fatal.h"

/* From any end of a leaf group to one end. */
struct open_link {
	uint32_t group, to;
};

/* How far into a group's ends the search for a sender has got in this round. */
struct sender_cursor {
	uint32_t unsent, idle;
};

struct planner {
	struct cover *cover;
	const struct fabric *fabric;
	bool *covered;	   /* for each way */
	uint32_t *busy_in; /* for each part, 1 + the last round that used it */
	uint32_t *unsent;  /* for each group, its ends that have not sent */
	struct sender_cursor *cursors;
	struct open_link *open; /* those that may still cross something new */
	size_t open_count;
};

static void planner_open(struct planner *p, struct cover *cover, const struct fabric *f, size_t most_links)
{
	*cover = (struct cover){ .links = new_array(most_links, struct cover_link),
				 .used = new_array(f->topology->port_count, bool) };
	*p = (struct planner){ cover, f, new_array(2 * (size_t)part_count(f), bool),
			       new_array(part_count(f), uint32_t) };
}

static void planner_close(struct planner *p)
{
	free(p->covered);
	free(p->busy_in);
	free(p->unsent);
	free(p->cursors);
	free(p->open);
}

/* A switch carries many links at once, so only the ends and the cables are kept. */
static void list_cables(const struct fabric *f, struct end_pair pair, bool by_routes, struct way_list *list)
{
	uint32_t first_switch = part_of_switch(f, f->ends[pair.from].rail, 0);

	ways_find(list, f, pair, by_routes);
	while (list->ways[list->count - 1] / 2 >= first_switch)
		list->count--;
}

static bool is_busy(const struct planner *p, uint32_t part)
{
	return p->busy_in[part] > p->cover->rounds;
}

static bool is_free(const struct planner *p, const struct way_list *list)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (is_busy(p, list->ways[i] / 2))
			return false;
	return true;
}

static void add_link(struct planner *p, struct end_pair pair, const struct way_list *list)
{
	uint32_t first_port = way_of_port(p->fabric, p->fabric->ends[pair.from].rail, 0);

	for (const uint32_t *way = list->ways; way < list->ways + list->count; way++) {
		p->covered[*way] = true;
		p->busy_in[*way / 2] = p->cover->rounds + 1;
		if (*way >= first_port)
			p->cover->used[*way - first_port] = true;
	}
	p->cover->links[p->cover->count++] = (struct cover_link){ pair.from, pair.to, p->cover->rounds };
}

/* The first end of @link's group from @cursor on that can send it now, or NO_INDEX. */
static uint32_t next_sender(const struct planner *p, struct open_link link, uint32_t *cursor, bool unsent)
{
	const struct leaf_group *group = &p->fabric->groups[link.group];

	for (uint32_t i = *cursor; i < group->count; i++) {
		uint32_t end = p->fabric->by_leaf[group->first + i];

		if (is_busy(p, end) || (unsent && p->covered[2 * (size_t)end]))
			*cursor += i == *cursor;
		else if (end != link.to)
			return end;
	}
	return NO_INDEX;
}

static uint32_t count_new(const struct planner *p, const struct way_list *list, uint32_t first)
{
	uint32_t count = 0;

	for (uint32_t i = first; i < list->count; i++)
		count += !p->covered[list->ways[i]];
	return count;
}

static void try_link(struct planner *p, struct open_link link, uint32_t least_new)
{
	struct sender_cursor *cursor = &p->cursors[link.group];
	struct way_list list;

	if (is_busy(p, link.to))
		return;
	struct end_pair pair = { next_sender(p, link, &cursor->unsent, true), link.to };

	if (pair.from == NO_INDEX)
		pair.from = next_sender(p, link, &cursor->idle, false);
	if (pair.from == NO_INDEX)
		return;
	list_cables(p->fabric, pair, true, &list);
	if (count_new(p, &list, 0) < least_new || !is_free(p, &list))
		return;
	p->unsent[link.group] -= !p->covered[2 * (size_t)pair.from];
	add_link(p, pair, &list);
}

/* Returns the most new ways that any link would cross. */
static uint32_t drop_spent_links(struct planner *p)
{
	const struct fabric *f = p->fabric;
	uint32_t most_new = 0;
	size_t kept = 0;

	for (const struct open_link *link = p->open; link < p->open + p->open_count; link++) {
		struct end_pair pair = { f->by_leaf[f->groups[link->group].first], link->to };
		struct way_list list;

		list_cables(f, pair, true, &list);
		uint32_t new_ways = count_new(p, &list, 1) + (p->unsent[link->group] > 0);

		if (new_ways)
			p->open[kept++] = *link;
		most_new = MAX(most_new, new_ways);
	}
	p->open_count = kept;
	return most_new;
}

/* The groups take turns, and each starts with the ends after its own, so that none uses up another's. */
static void list_open_links(struct planner *p)
{
	const struct fabric *f = p->fabric;
	size_t count = 0;

	for (uint32_t i = 0; i < f->group_count; i++) {
		count += f->groups[i].rail_count;
		p->unsent[i] = f->groups[i].count;
	}
	p->open = new_array(count, struct open_link);
	for (uint32_t step = 0; p->open_count < count; step++) {
		for (uint32_t i = 0; i < f->group_count; i++) {
			const struct leaf_group *g = &f->groups[i];
			uint32_t place = (g->first - g->rail_first + g->count + step) % g->rail_count;

			if (step < g->rail_count)
				p->open[p->open_count++] =
					(struct open_link){ i, f->by_leaf[g->rail_first + place] };
		}
	}
}

static bool plan_round(struct planner *p)
{
	size_t before = p->cover->count;

	for (uint32_t i = 0; i < p->fabric->group_count; i++)
		p->cursors[i] = (struct sender_cursor){ 0 };
	for (uint32_t least_new = drop_spent_links(p); least_new; least_new--)
		for (size_t i = 0; i < p->open_count; i++)
			try_link(p, p->open[i], least_new);
	return p->cover->count > before;
}

void cover_plan(struct cover *cover, const struct fabric *f)
{
	struct planner p;

	planner_open(&p, cover, f, 2 * (size_t)part_count(f));
	p.unsent = new_array(f->group_count, uint32_t);
	p.cursors = new_array(f->group_count, struct sender_cursor);
	list_open_links(&p);
	while (plan_round(&p))
		cover->rounds++;
	planner_close(&p);
}

void cover_pack(struct cover *cover, const struct fabric *f, const struct end_pair *pairs, size_t count,
		bool by_routes)
{
	bool *placed = new_array(count, bool);
	struct planner p;

	planner_open(&p, cover, f, count);
	for (; cover->count < count; cover->rounds++) {
		bool any_unknown = false;

		for (size_t i = 0; i < count; i++) {
			struct way_list list;

			if (placed[i])
				continue;
			list_cables(f, pairs[i], by_routes, &list);
			if (!is_free(&p, &list) || (any_unknown && !list.whole))
				continue;
			add_link(&p, pairs[i], &list);
			any_unknown |= !list.whole;
			placed[i] = true;
		}
	}
	planner_close(&p);
	free(placed);
}

void cover_close(struct cover *cover)
{
	free(cover->links);
	free(cover->used);
	*cover = (struct cover){ 0 };
}
