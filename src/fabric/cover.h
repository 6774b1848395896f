/* SPDX-License-Identifier: BSD-2-Clause */
/* Plans rounds of links in which no two share a cable, in either direction. */
#pragma once

#include "fabric/parts.h"

struct cover_link {
	uint32_t from, to; /* two ends of one rail */
	uint32_t round;
};

struct cover {
	struct cover_link *links; /* by round */
	size_t count;
	uint32_t rounds;
	bool *used; /* for each port of the topology: whether a link is sure to leave by it */
};

/*
 * Chooses few links that together put traffic on every cable that a route uses, in both directions. Every end
 * sends and receives, unless it is alone on its rail. The same input gives the same plan.
 */
void cover_plan(struct cover *cover, const struct fabric *fabric);

/* Puts the given links into rounds. One whose path is not known shares a round with no other such link. */
void cover_pack(struct cover *cover, const struct fabric *fabric, const struct end_pair *pairs, size_t count,
		bool by_routes);

void cover_close(struct cover *cover);
