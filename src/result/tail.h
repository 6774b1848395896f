/* SPDX-License-Identifier: BSD-2-Clause */
/* The slowest samples of a latency test: when they came, whether at a period, and what else happened. */
#pragma once

#include "result/usage.h"

enum { TAIL_LISTED = 10 };

struct tail_sample {
	double at_seconds; /* when it began, from the start of the window */
	double ns;
};

struct tail {
	uint32_t count;				 /* of the slow samples that were kept */
	double extra_seconds;			 /* that they took, beyond the median */
	double period_ns;			 /* or 0 */
	uint32_t periodic_count;		 /* those that came at that period */
	double periodic_ns;			 /* their median */
	struct tail_sample slowest[TAIL_LISTED]; /* slowest first, and zero past @count */
};

/* It sorts @samples. One of them stands for @trips times its value, and all came @spacing_ns apart on
 * average. */
struct tail tail_from_samples(struct tail_sample *samples, size_t count, double median_ns, double trips,
			      double spacing_ns);

/* NULL if there is no slow sample. */
json_t *tail_to_json(const struct tail *tail);
struct tail tail_from_json(const json_t *json);

/* A row's tail: the same, with what the two ends saw during the run. NULL if there is no slow sample. */
json_t *tail_explain(const struct tail *tail, const struct usage *near, const struct usage *far);
