/* SPDX-License-Identifier: BSD-2-Clause */
/* Which links a pattern measures together. */
#include "cluster/schedule.h"

/* With an odd number of hosts, one sits each round out. */
static uint32_t pair_rounds(const struct link_schedule *s)
{
	return s->hosts - 1 + s->hosts % 2;
}

static uint32_t rounds_taken(const struct link_schedule *s)
{
	return s->pattern == PATTERN_QUICK ? MIN(s->quick_rounds, pair_rounds(s)) : pair_rounds(s);
}

/* Host i is in group i modulo this, so that a group spans the switches. */
static uint32_t incast_groups(const struct link_schedule *s)
{
	return howmany(s->hosts, s->fan + 1);
}

uint32_t schedule_turns(const struct link_schedule *s)
{
	if (s->pattern == PATTERN_COVER)
		return s->cover->rounds;
	if (s->pattern == PATTERN_INCAST)
		return howmany(s->hosts, incast_groups(s));
	return s->pattern == PATTERN_ALL_TO_ALL ? howmany(s->hosts - 1, s->fan) : 2 * rounds_taken(s);
}

size_t schedule_width(const struct link_schedule *s)
{
	return (size_t)s->hosts * (s->pattern == PATTERN_ALL_TO_ALL ? MIN(s->fan, s->hosts - 1) : 1);
}

/* Round robin: two hosts meet when their numbers add up to the round's, and the odd one meets the last. */
static size_t pairs(const struct link_schedule *s, uint32_t turn, struct hop *hops)
{
	uint32_t circle = pair_rounds(s), round = turn / 2 * circle / rounds_taken(s);
	size_t count = 0;

	for (uint32_t host = 0; host < circle; host++) {
		uint32_t other = (round + circle - host) % circle;

		if (other == host)
			other = circle;
		if (host < other && other < s->hosts)
			hops[count++] = turn % 2 ? (struct hop){ other, host } : (struct hop){ host, other };
	}
	return count;
}

static size_t incast(const struct link_schedule *s, uint32_t turn, struct hop *hops)
{
	uint32_t groups = incast_groups(s);
	size_t count = 0;

	for (uint32_t host = 0; host < s->hosts; host++) {
		uint32_t target = turn * groups + host % groups;

		if (target < s->hosts && target != host)
			hops[count++] = (struct hop){ host, target };
	}
	return count;
}

static size_t all_to_all(const struct link_schedule *s, uint32_t turn, struct hop *hops)
{
	size_t count = 0;

	for (uint32_t host = 0; host < s->hosts; host++)
		for (uint32_t shift = turn + 1; shift < s->hosts; shift += schedule_turns(s))
			hops[count++] = (struct hop){ host, (host + shift) % s->hosts };
	return count;
}

static size_t cover(const struct link_schedule *s, unsigned rail, uint32_t turn, struct hop *hops)
{
	size_t count = 0;

	for (const struct cover_link *link = s->cover->links; link < s->cover->links + s->cover->count;
	     link++)
		if (link->round == turn && link->from / s->hosts == rail)
			hops[count++] = (struct hop){ link->from % s->hosts, link->to % s->hosts };
	return count;
}

size_t schedule_turn(const struct link_schedule *s, uint32_t turn, struct hop *hops)
{
	return schedule_rail_turn(s, 0, turn, hops);
}

size_t schedule_rail_turn(const struct link_schedule *s, unsigned rail, uint32_t turn, struct hop *hops)
{
	if (s->pattern == PATTERN_COVER)
		return cover(s, rail, turn, hops);
	if (s->pattern == PATTERN_INCAST)
		return incast(s, turn, hops);
	return s->pattern == PATTERN_ALL_TO_ALL ? all_to_all(s, turn, hops) : pairs(s, turn, hops);
}
