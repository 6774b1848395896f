/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures chosen links of one rail again, in as few turns as their sharing allows. */
#pragma once

#include "cluster/pass.h"

enum retest_outcome {
	RETEST_UNTESTED, /* --retest-time was up, or the whole test must end */
	RETEST_STARVED,	 /* each run was starved, and none reached @enough */
	RETEST_MEASURED,
};

struct retest {
	struct hop hop;
	uint32_t path; /* as for pass_link() */
	bool heavy, wants_row;
	float enough; /* a starved run counts if it gives this figure or a better one; 0 for any figure */

	enum retest_outcome outcome;
	float cell;
	bool starved;
};

/* What may run at once. */
struct retest_sharing {
	size_t links;
	unsigned links_per_host;
	const struct judgement *groups; /* if set, one link leaves each group, and one enters it */
};

#define RETEST_ALONE ((struct retest_sharing){ 1, 1 })
#define RETEST_TO_REACH ((struct retest_sharing){ SIZE_MAX, 16 }) /* when any figure will do */

/* Whether @cell is a figure, and no worse than @enough. */
bool retest_reaches(const struct sweep_pass *pass, float cell, float enough);

/* Repeats the starved runs. Returns the most links that ran at once. */
size_t retest_run(struct sweep_pass *pass, struct retest *tests, size_t count, struct retest_sharing sharing);

enum { SLOW_TRIES = 3 };
enum suspect_state { SUSPECT_OPEN, SUSPECT_CLEARED, SUSPECT_CONFIRMED, SUSPECT_STARVED, SUSPECT_UNTESTED };

/* Of a test that was not measured. */
static inline enum suspect_state retest_undecided(const struct retest *test)
{
	return test->outcome == RETEST_STARVED ? SUSPECT_STARVED : SUSPECT_UNTESTED;
}

/* A part that may be slow, and the links that would show it. */
struct suspect {
	struct hop hops[SLOW_TRIES]; /* tried in turn */
	unsigned hop_count;
	bool heavy;
	float enough; /* one run that gives this figure clears it */

	enum suspect_state state;
	float figure; /* that which cleared it, or the median of its last runs; if they all failed, as it was
		       */
	unsigned runs;
	float last[SLOW_TRIES];
};

struct suspect_trial {
	unsigned runs;	  /* that must all be slow */
	bool other_paths; /* each has another flow label, and none that of the matrix */
	const struct judgement *groups;
};

/*
 * Leaves none of the suspects open. Many run at once, which can clear a link but may also slow it. So such
 * a run counts against them only if it cleared few, and a sample is slow alone too.
 */
void suspects_try(struct sweep_pass *pass, struct suspect *suspects, size_t count,
		  struct suspect_trial trial);
