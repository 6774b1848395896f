/* SPDX-License-Identifier: BSD-2-Clause */
/* An axis: its range, its ticks and their labels. */
#pragma once

#include "util/quantity.h"

enum { MOST_TICKS = 12 };

/* AXIS_NINES has -log10 of the share of samples that are slower: 2 for the 99th percentile. */
enum axis_unit {
	AXIS_COUNT,
	AXIS_BYTES,
	AXIS_DOUBLING, /* a count, in powers of two */
	AXIS_NS,
	AXIS_GBPS,
	AXIS_RATE,
	AXIS_NINES,
	AXIS_ELAPSED /* seconds */
};

struct axis {
	enum axis_unit unit;
	bool logarithmic;
	double low, high;
	unsigned tick_count;
	double ticks[MOST_TICKS];
};

/* An axis that holds @least to @most. A linear one starts at zero; give a @least of zero to have one. */
struct axis axis_fit(enum axis_unit unit, double least, double most);

/* From 0 to 100. */
double axis_place(const struct axis *axis, double value);

struct shown axis_show(enum axis_unit unit, double value);

/* The same without zeros after the point: 2 us. */
struct shown axis_label(enum axis_unit unit, double value);
