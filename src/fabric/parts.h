/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Numbers every part that a link can cross: the ends, then the cables, then the switches. Of two parts that
 * explain the same, the lower number is named first. A logical topology is repeated for each rail.
 *
 * A way is one direction of a part: 2 * part, and 2 * part + 1. For an end these are its sending and its
 * receiving, for a cable its two ports. A switch uses only the first.
 */
#pragma once

#include "fabric/join.h"
#include "fabric/route.h"

enum part_kind {
	PART_END,    /* a host's adapter, or its cable */
	PART_CABLE,  /* between two switches; cable N has the ports 2N and 2N + 1 */
	PART_SWITCH, /* as a whole */
};

struct part {
	enum part_kind kind;
	uint32_t index;
};

struct end_pair {
	uint32_t from, to;
};

enum { LINK_MAX_WAYS = 2 * (2 + 2 * ROUTE_MAX_SWITCHES) };

/* What a link crosses, with room for the way back. */
struct way_list {
	uint32_t count;
	bool whole; /* it crosses nothing else */
	uint32_t ways[LINK_MAX_WAYS];
};

uint32_t part_count(const struct fabric *fabric);
uint32_t part_of_switch(const struct fabric *fabric, uint32_t rail, uint32_t index);
uint32_t way_of_port(const struct fabric *fabric, uint32_t rail, uint32_t port);
struct part part_from_number(const struct fabric *fabric, uint32_t number);

/* Adds what traffic from one end to another is sure to cross. The first two are the ends' own. */
void ways_add(struct way_list *list, const struct fabric *fabric, struct end_pair pair, bool by_routes);

static inline void ways_find(struct way_list *list, const struct fabric *fabric, struct end_pair pair,
			     bool by_routes)
{
	list->count = 0;
	ways_add(list, fabric, pair, by_routes);
}

/* A number that is the same in every run and looks random, to spread choices between equals. */
static inline uint32_t pair_hash(uint32_t one, uint32_t other)
{
	uint64_t mixed = (((uint64_t)one << 32 | other) + 1) * 0x9e3779b97f4a7c15ULL;

	return (uint32_t)((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ULL >> 32);
}
