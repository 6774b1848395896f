/* SPDX-License-Identifier: BSD-2-Clause */
/* Statistics of repeats: whether a difference, on a ratio scale, is more than the noise. */
#pragma once

#include "report/figures.h"

/* What the repeats of one side say of a figure. */
struct sample {
	size_t count, kept;	    /* repeats, and those of them that are in the centre */
	double value, least, most;  /* the centre and the range, in the figure's unit */
	double log_value, variance; /* of logarithms; the variance is to be divided by @kept */
};

/* Sorts the @count @values, of which there is at least one. */
struct sample sample_of(const struct figure *figure, double *values, size_t count);

struct difference {
	double value; /* the logarithm of new over old */
	double error; /* its standard error, or NAN if that is unknown */
	unsigned freedom;
};

/* From @old to @new. If one of them is a single run, it is taken to be as noisy as the other. */
struct difference difference_between(const struct sample *old, const struct sample *new);

/* The chance that noise alone gives a difference so far from zero, either way. */
double difference_chance(const struct difference *difference);

/* How far from zero noise alone goes with that @chance. */
double difference_margin(const struct difference *difference, double chance);

/*
 * The chance at which to draw every margin when @count differences are looked at together, so that if
 * nothing has changed, any of them is beyond its margin with no more than @chance. Sorts @chances.
 */
double chance_for_each(double *chances, size_t count, double chance);

/* The standard deviation that the median distance from the median suggests. Overwrites @values. */
double robust_deviation(double *values, size_t count);
