/* SPDX-License-Identifier: BSD-2-Clause */
/* Draws a heat map, from each row to each column. */
#pragma once

#include "report/label.h"

#include <stdio.h>

enum { NO_SHADE = -1, SHADES = 6 /* h0 to h5 in page.css */, MOST_NAMED_PLACES = 32 };

struct drawn_square {
	int shade;
	size_t from, to; /* the places that @figure is of */
	struct shown figure;
};

struct squares {
	FILE *out;
	size_t places, span, across; /* a square lies between two runs of @span places */
	const void *context;
	struct drawn_square (*square)(const void *context, size_t index); /* row by row */
	struct label (*name)(const void *context, size_t place);
	struct label (*axis_name)(const void *context, size_t place);
};

/* The caller may draw marks between these two. */
void squares_open(const struct squares *map);
void squares_close(const struct squares *map);
