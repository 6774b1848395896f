/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses few links that together put traffic on every cable, in both directions. */
#pragma once

#include "fabric/join.h"

struct cover_link {
	uint32_t from, to; /* two ends of one rail */
	uint32_t round;	   /* no two links of a round share a cable */
};

struct cover {
	struct cover_link *links; /* by round */
	size_t count;
	uint32_t rounds;
	bool *used; /* for each port of the topology: whether a link is sure to leave by it */
};

/* Every end sends and receives, unless it is alone on its rail. The same input gives the same plan. */
void cover_plan(struct cover *cover, const struct fabric *fabric);
void cover_close(struct cover *cover);
