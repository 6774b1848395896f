/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a difference between two sets of repeats is more than their noise. */
#pragma once

#include "report/rows.h"

struct difference {
	double value, error; /* the standard error is NAN if both are single runs */
	unsigned freedom;
};

/* From @old to @new. If one of them is a single run, it is taken to be as noisy as the other. */
struct difference difference_between(const struct estimate *old, const struct estimate *new);

/* The chance that noise alone gives a difference so far from zero, either way. */
double difference_chance(const struct difference *difference);

/* How far from zero noise alone goes with that @chance. */
double difference_margin(const struct difference *difference, double chance);

/*
 * The chance at which to draw every margin when @count differences are looked at together, so that if
 * nothing has changed, any of them is beyond its margin with no more than @chance. Sorts @chances.
 */
double chance_for_each(double *chances, size_t count, double chance);
