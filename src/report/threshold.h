/* SPDX-License-Identifier: BSD-2-Clause */
/* A threshold as it is typed: [WORD,...:]FIGURE RELATION VALUE, such as write,64k:gbps>=90%. */
#pragma once

#include "report/figures.h"

/* A relation is the set of outcomes that meet it. */
enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };

struct threshold {
	char text[256];	    /* printable */
	char selector[256]; /* words with commas between */
	const struct figure *figure;
	unsigned relation;
	double limit; /* in the figure's own unit, or a fraction of the line rate */
	bool of_line;
};

/* Fails with code "usage". */
int threshold_parse(struct threshold *threshold, const char *text, struct error *err);

/* Whether each of the words, which have commas between, is @row's test, op, step, kind, load, size or a
 * param. */
bool selector_matches(const char *selector, const json_t *row);

/* NAN meets nothing. */
bool threshold_is_met(const struct threshold *threshold, double value);
