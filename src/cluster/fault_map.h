/* SPDX-License-Identifier: BSD-2-Clause */
/* The faults found on one rail, so that the next kind of test does not report them again. */
#pragma once

#include "fabric/judge.h"

enum fault_mark { MARK_SLOW = 1, MARK_DEAD = 2 };

struct fault_map {
	uint8_t *marks; /* for each pair, and for each host on the diagonal */
	uint32_t size;
	bool any; /* mark */
	bool rail_blamed, line_rate_checked;
};

void fault_map_open(struct fault_map *faults, uint32_t size);
void fault_map_close(struct fault_map *faults);

/* Marks a pair or, if both ends of @hop are one, a host. Returns false if it already had that mark. */
bool fault_map_add(struct fault_map *faults, struct hop hop, enum fault_mark mark);

/* The marks of the pair and of both its hosts. */
unsigned fault_map_marks(const struct fault_map *faults, struct hop hop);

static inline bool fault_map_unreachable(const struct fault_map *faults, struct hop hop)
{
	return fault_map_marks(faults, hop) & MARK_DEAD;
}

/* Marks the host, or the links between the group and the others. */
void fault_map_add_fault(struct fault_map *faults, const struct link_fault *fault);

/* Makes untried the cells that the known faults account for. A slow link that now fails stays. */
void fault_map_hide(const struct fault_map *faults, struct matrix *matrix);
