/* SPDX-License-Identifier: BSD-2-Clause */
/* From a matrix's bad links to the fewest causes, each confirmed by testing it again. */
#pragma once

#include "cluster/link_stats.h"

#define NOBODY UINT32_MAX

struct cause {
	bool unreachable;	  /* rather than slow */
	uint32_t host, other;	  /* @other is NOBODY unless it is a pair */
	float figures[WAY_COUNT]; /* @host's when tested again; 0 in a direction that is not slow */
	float standard;		  /* what a sound link gives */
};

/* What has been blamed on one rail, so that the next kind of test does not blame it again. */
struct blame {
	uint8_t *marks; /* for each pair, and for each host on the diagonal */
	uint32_t size;
};

int blame_open(struct blame *blame, uint32_t size, struct error *err);
void blame_close(struct blame *blame);

/* Whether the pair, or one of its hosts, has been found unreachable. */
bool blame_rules_out(const struct blame *blame, struct hop hop);

/* Marks @host as unreachable. Returns false if it already was. */
bool blame_lost_host(struct blame *blame, uint32_t host);

struct diagnosis {
	const struct link_stats *link_stats;
	struct blame *blame;
	bool contended; /* the links shared ports, so the matrix does not say what one gives alone */

	/* Measures one link alone. Returns its cell, or CELL_UNTRIED when there can be no more tests. */
	float (*retest)(void *context, struct hop hop, bool suspect, bool *starved);
	void (*add_fault)(void *context, const struct cause *cause);
	void *context;
};

/* The bad links that no cause explains. */
struct leftovers {
	size_t cleared;	  /* slow at first, and not when alone */
	size_t recovered; /* failed at first, and then worked */
	size_t starved;	  /* still bad, but only in starved runs */
	size_t untested;
	struct hop first_recovered;
};

int diagnose(const struct diagnosis *diagnosis, struct leftovers *leftovers, struct error *err);
