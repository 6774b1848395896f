/* SPDX-License-Identifier: BSD-2-Clause */
/* Which links a pattern measures together. Pure arithmetic. */
#pragma once

#include "cli/cluster.h"
#include "fabric/cover.h"
#include "result/matrix.h"

struct link_schedule {
	enum pattern pattern;
	uint32_t hosts;
	uint32_t quick_rounds, fan;
	const struct cover *cover; /* the links of PATTERN_COVER, between ends that are listed rail by rail */
};

/* A turn is the links that run at once. A round of pairs is two turns: out, and then back. */
uint32_t schedule_turns(const struct link_schedule *schedule);

/* The most links in any turn. */
size_t schedule_width(const struct link_schedule *schedule);

/* Fills @hops with those of @turn, and returns how many they are. */
size_t schedule_turn(const struct link_schedule *schedule, uint32_t turn, struct hop *hops);

/* The same on one rail. Only the cover pattern differs between rails. */
size_t schedule_rail_turn(const struct link_schedule *schedule, unsigned rail, uint32_t turn,
			  struct hop *hops);
