/* SPDX-License-Identifier: BSD-2-Clause */
/* From a matrix's bad links to the fewest causes, each confirmed by testing it again. */
#pragma once

#include "fabric/link_stats.h"

#define NO_HOST UINT32_MAX

struct retested_fault {
	bool unreachable;	  /* rather than slow */
	uint32_t host, other;	  /* @other is NO_HOST unless it is a pair */
	float figures[DIR_COUNT]; /* @host's when tested again; 0 in a direction that is not slow */
	float baseline;		  /* what a healthy link gives */
};

/* The faults found on one rail, so that the next kind of test does not report them again. */
struct fault_map {
	uint8_t *marks; /* for each pair, and for each host on the diagonal */
	uint32_t size;
};

int fault_map_open(struct fault_map *faults, uint32_t size, struct error *err);
void fault_map_close(struct fault_map *faults);

/* Whether the pair, or one of its hosts, has been found unreachable. */
bool fault_map_unreachable(const struct fault_map *faults, struct hop hop);

/* Marks @host as unreachable. Returns false if it already was. */
bool fault_map_add_lost(struct fault_map *faults, uint32_t host);

struct diagnosis {
	const struct link_stats *link_stats;
	struct fault_map *faults;
	bool contended; /* the links shared ports, so the matrix does not say what one gives alone */

	/* Measures one link alone. Returns its cell, or CELL_UNTRIED when there can be no more tests. */
	float (*retest)(void *context, struct hop hop, bool suspect, bool *starved);
	void (*add_fault)(void *context, struct retested_fault fault);
	void *context;
};

/* The bad links that no cause explains. */
struct unexplained_links {
	size_t cleared;	  /* slow at first, and not when alone */
	size_t recovered; /* failed at first, and then worked */
	size_t starved;	  /* still bad, but only in starved runs */
	size_t untested;
	struct hop first_recovered;
};

/* Adds to @unexplained. */
int diagnose(const struct diagnosis *diagnosis, struct unexplained_links *unexplained, struct error *err);
