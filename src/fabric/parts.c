/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers the parts of a fabric, and lists those on a link's path. */
#include "fabric/parts.h"

static uint32_t parts_per_rail(const struct topology *t)
{
	return t->port_count / 2 + t->switch_count;
}

static uint32_t first_cable(const struct fabric *f, uint32_t rail)
{
	return f->end_count + (f->topology->logical ? rail * parts_per_rail(f->topology) : 0);
}

uint32_t part_count(const struct fabric *f)
{
	return first_cable(f, MAX(f->rail_count, 1) - 1) + parts_per_rail(f->topology);
}

uint32_t part_of_switch(const struct fabric *f, uint32_t rail, uint32_t index)
{
	return first_cable(f, rail) + f->topology->port_count / 2 + index;
}

uint32_t way_of_port(const struct fabric *f, uint32_t rail, uint32_t port)
{
	return 2 * first_cable(f, rail) + port;
}

struct part part_from_number(const struct fabric *f, uint32_t number)
{
	if (number < f->end_count)
		return (struct part){ PART_END, number };
	uint32_t index = (number - f->end_count) % parts_per_rail(f->topology);
	uint32_t cables = f->topology->port_count / 2;

	if (index < cables)
		return (struct part){ PART_CABLE, index };
	return (struct part){ PART_SWITCH, index - cables };
}

void ways_add(struct way_list *list, const struct fabric *f, struct end_pair pair, bool by_routes)
{
	const struct fabric_end *from = &f->ends[pair.from], *to = &f->ends[pair.to];
	uint32_t first_port = way_of_port(f, from->rail, 0), first_switch = part_of_switch(f, from->rail, 0);
	struct route route;

	(by_routes ? route_find : route_find_certain)(f->topology, from->adapter, to->adapter, &route);
	list->whole = route.whole;
	list->ways[list->count++] = 2 * pair.from;
	list->ways[list->count++] = 2 * pair.to + 1;
	for (uint32_t i = 0; i < route.port_count; i++)
		list->ways[list->count++] = first_port + route.ports[i];
	for (uint32_t i = 0; i < route.switch_count; i++)
		list->ways[list->count++] = 2 * (first_switch + route.switches[i]);
}
