/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Curves and bars as inline SVG. Places are percentages and type is in pixels, so that a plot takes any
 * width with no script, and its text keeps its size.
 */
#pragma once

#include "report/page/axis.h"
#include "report/page/parts.h"

/* A point of a curve; or a bar, which starts at @x and is @y long. */
struct mark {
	double x, y;	   /* a @y of NAN is a gap */
	double low, high;  /* the range of the repeats; equal for none */
	bool quiet;	   /* it only shapes the curve */
	bool alarming;	   /* its bar is red */
	char where[24];	   /* shown on hover in place of @x */
	char remark[112];  /* shown on hover */
	const char *title; /* of its series; the plot owns it */
	size_t name, file; /* @name numbers the titles */
};

/* Gives @mark a remark with the marks of @rows, and those of the figures in @names that are above zero there.
 */
void mark_remark(struct mark *mark, const json_t *rows, const char *const *names);

/* Set the first part, add marks, and draw it once. */
struct plot {
	const struct page *page;
	const char *title, *caption;
	const char *x_title, *y_title;
	enum axis_unit x_unit, y_unit;
	double reference; /* a line across at this y, unless it is 0 */
	const char *reference_title;
	size_t most_bars; /* the rest are left out; 0 for no limit */

	json_t *numbers; /* of the series' titles, in the order in which they came */
	struct mark *marks;
	size_t count, room;
	bool broken;
};

void plot_add(struct plot *plot, size_t file, const char *name, struct mark mark);

/* Whether some series has marks at more than one x. */
bool plot_has_curve(struct plot *plot);

/* Each writes a figure, or several if there are many series, or none if there are none; and frees the plot.
 */
void plot_curves(struct plot *plot);
void plot_bars(struct plot *plot);
void plot_free(struct plot *plot);
