/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of one matrix's diagnosis, and what its steps share. */
#pragma once

#include "cluster/retest.h"

/* Of more bad links only the worst are tested again, as there would be no time for the others. */
enum { MOST_SUSPECTS = 1 << 16 };

struct diagnosis {
	struct sweep_pass *pass;
	struct judgement judgement;
	bool contended;	      /* the links shared ports, so the matrix does not say what one gives alone */
	float first_standard; /* the best of the matrix, whose links ran together */
	float baseline;	      /* what a healthy link gives alone; 0 until it is needed */
	enum suspect_state (*hosts)[DIR_COUNT]; /* how each host's own trial ended */
	struct unexplained_links left;
};

/* Up to SLOW_TRIES healthy links, as a suspect that lacks only its figures. */
struct suspect diagnosis_controls(const struct diagnosis *diagnosis);

/* Measures the baseline if that has not been done, and returns it. */
float diagnosis_baseline(struct diagnosis *diagnosis);

/* The figure that has @score against the baseline. */
float diagnosis_figure_at(struct diagnosis *diagnosis, double score);

/* Up to SLOW_TRIES links of @host with healthy partners, those likeliest to be fast first. */
struct suspect diagnosis_partners(const struct diagnosis *diagnosis, uint32_t host, enum link_dir dir);

/* On RoCE, tries the fault's sample link with each of --paths flow labels. A slow path misses @enough. */
void diagnosis_survey(struct diagnosis *diagnosis, struct link_fault *fault, float enough);

/* Counts one link whose trial ended in @state, if that is without a verdict. */
void count_undecided(struct unexplained_links *left, enum suspect_state state);
