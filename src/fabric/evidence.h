/* SPDX-License-Identifier: BSD-2-Clause */
/* What location starts from, and what it gives. */
#pragma once

#include "fabric/parts.h"

enum { LOCATE_MAX_FAULTS = 1000, FAULT_MAX_SUSPECTS = 256, FAULT_MAX_PAIRS = 8 };

struct measured_link {
	uint32_t from, to; /* ends */
	float score;	 /* 1 as a healthy link, 0.5 for half its bandwidth or twice its latency, 0 if dead */
	bool alone;	 /* no other traffic of ours could have slowed it */
	bool round_trip; /* the way back counts as much */
	bool explained;	 /* set by locate(), if it is bad and a confirmed fault accounts for that */
};

enum score_kind { SCORE_PLAIN, SCORE_BANDWIDTH, SCORE_LATENCY };

struct evidence {
	const struct fabric *fabric;
	struct measured_link *links;
	size_t count;
	float limit;	      /* a link with a lower score is bad */
	bool crowded;	      /* our own links have slowed each other, so only those measured alone count */
	enum score_kind kind; /* how a message puts a score; a plain one is not shown */
	bool *on_bad_path; /* if set, for each end: retests have shown that some paths of its links are bad */
};

struct located_fault {
	/* Any one of these would explain the same links. The first is the likeliest. */
	uint32_t suspects[FAULT_MAX_SUSPECTS]; /* the numbers of parts */
	uint32_t suspect_count;
	bool multipath; /* the paths are not known: it is one of those switches, or one of their cables */
	bool confirmed; /* false if only links that may have slowed each other speak for it */
	bool ways[2];	/* an end's sending and receiving, or the sending of a cable's two ports */
	float score;	/* of the links that cross it; 0 if it is dead */
	size_t links;	/* the bad ones that it explains */
	uint32_t rail;	/* of one of those */

	/* Links that would tell the suspects apart, or confirm the fault. */
	struct end_pair pairs[FAULT_MAX_PAIRS];
	uint32_t pair_count;
};

struct location {
	struct located_fault *faults;
	uint32_t count;
	size_t unexplained;  /* bad links that are left: pairs, or congestion */
	bool routes_ignored; /* the bad links do not follow them, as under adaptive routing */

	/* All faults' pairs, and those that would show a fault that another hides. */
	struct end_pair *wanted;
	size_t wanted_count;
};

/* Whether a bad link is bad for a reason of the fabric's. */
static inline bool link_is_conclusive(const struct evidence *evidence, const struct measured_link *link)
{
	return !evidence->crowded || link->alone || !link->score;
}

static inline bool link_is_unexplained(const struct evidence *evidence, const struct measured_link *link)
{
	return link->score < evidence->limit && !link->explained;
}
