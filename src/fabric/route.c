/* SPDX-License-Identifier: BSD-2-Clause */
/* Paths through a fabric: by the switches' tables, or by what all shortest paths share. */
#include "fabric/route.h"

#include "util/fatal.h"

/* How one switch is reached from the root of a tree. The tree is that of the dominators. */
struct shortest_step {
	uint16_t depth;	 /* 1 + the distance; 0 if there is no path */
	uint16_t before; /* the last switch that every shortest path has crossed by then */
	uint32_t port;	 /* the port by which they all arrive, or NO_INDEX */
};

static uint16_t last_shared(const struct shortest_step *tree, uint16_t one, uint16_t other)
{
	while (one != other) {
		if (tree[one].depth > tree[other].depth)
			one = tree[one].before;
		else
			other = tree[other].before;
	}
	return one;
}

static struct shortest_step *build_tree(const struct topology *t, uint32_t root)
{
	struct shortest_step *tree = new_array(t->switch_count, struct shortest_step);
	uint16_t *queue = new_array(t->switch_count, uint16_t);
	uint32_t count = 1;

	queue[0] = (uint16_t)root;
	tree[root] = (struct shortest_step){ 1, queue[0], NO_INDEX };
	for (uint32_t next = 0; next < count; next++) {
		uint16_t at = queue[next];

		for (uint32_t i = 0; i < t->switches[at].port_count; i++) {
			uint32_t port = t->switches[at].ports[i], far = port_far_switch(t, port);

			if (!tree[far].depth) {
				tree[far] = (struct shortest_step){ tree[at].depth + 1, at, port };
				queue[count++] = (uint16_t)far;
			} else if (tree[far].depth > tree[at].depth) {
				tree[far].before = last_shared(tree, tree[far].before, at);
				tree[far].port = NO_INDEX;
			}
		}
	}
	free(queue);
	return tree;
}

static const struct shortest_step *tree_from(const struct topology *t, uint32_t root)
{
	if (!t->trees[root])
		t->trees[root] = build_tree(t, root);
	return t->trees[root];
}

uint32_t switch_distance(const struct topology *t, uint32_t from, uint32_t to)
{
	uint32_t depth = tree_from(t, from)[to].depth;

	return depth ? depth - 1 : NO_INDEX;
}

static void start_route(struct route *route, uint32_t leaf)
{
	route->switches[0] = leaf;
	route->switch_count = leaf != NO_INDEX;
	route->port_count = 0;
	route->whole = false;
}

void route_find_certain(const struct topology *t, uint32_t from_adapter, uint32_t to_adapter,
			struct route *route)
{
	uint32_t from = adapter_leaf(t, from_adapter), to = adapter_leaf(t, to_adapter);

	start_route(route, from);
	if (to == NO_INDEX)
		return;
	if (from == NO_INDEX || switch_distance(t, from, to) >= ROUTE_MAX_SWITCHES) {
		route->switches[route->switch_count++] = to;
		return;
	}
	const struct shortest_step *tree = tree_from(t, from);

	route->whole = true;
	for (uint32_t at = to; at != from; at = tree[at].before) {
		route->switches[route->switch_count++] = at;
		if (tree[at].port == NO_INDEX)
			route->whole = false;
		else
			route->ports[route->port_count++] = tree[at].port;
	}
}

static bool follow_tables(const struct topology *t, uint32_t at, uint32_t to_adapter, struct route *route)
{
	start_route(route, at);
	while (at != t->adapters[to_adapter].leaf) {
		const struct fabric_switch *sw = &t->switches[at];

		if (!sw->routes || !sw->routes[to_adapter] || route->switch_count == ROUTE_MAX_SWITCHES)
			return false;
		uint32_t port = sw->ports[sw->routes[to_adapter] - 1];

		at = port_far_switch(t, port);
		route->ports[route->port_count++] = port;
		route->switches[route->switch_count++] = at;
	}
	route->whole = true;
	return true;
}

bool route_is_in_tables(const struct topology *t, uint32_t from_switch, uint32_t to_adapter)
{
	struct route route;

	return follow_tables(t, from_switch, to_adapter, &route);
}

void route_find(const struct topology *t, uint32_t from_adapter, uint32_t to_adapter, struct route *route)
{
	uint32_t from = adapter_leaf(t, from_adapter);

	if (!t->has_routes || from == NO_INDEX || to_adapter == NO_INDEX ||
	    !follow_tables(t, from, to_adapter, route))
		route_find_certain(t, from_adapter, to_adapter, route);
}
