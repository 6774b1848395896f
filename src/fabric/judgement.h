/* SPDX-License-Identifier: BSD-2-Clause */
/* What is known of one rail's matrix: which hosts and groups there are, and which are blamed. */
#pragma once

#include "fabric/link_fault.h"

struct host_verdict {
	float level[DIR_COUNT]; /* its score, in a direction in which it is blamed; otherwise 1 */
	bool unreachable;
	uint32_t group;
};

/* Hosts that are fast with each other, and slow with those of the largest group. */
struct host_group {
	uint32_t size;
	size_t bad_links;	      /* to and from the largest group */
	float figure[DIR_COUNT];      /* the median of its bad links, or CELL_FAILED; 0 if few are bad */
	float floor[DIR_COUNT];	      /* the score of the slowest of them, which shared the uplink most */
	struct hop sample[DIR_COUNT]; /* one of them */
	bool unreachable;	      /* most of them failed */
	bool healthy_alone;	      /* retests have shown that its links are slow only together */
	bool blamed;
};

struct judgement {
	struct link_stats stats;
	struct host_verdict *hosts;
	struct host_group *groups; /* the first is the largest, and has every host that is in no other */
	uint32_t group_count;
	struct fault_list faults;
};
