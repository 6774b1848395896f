/* SPDX-License-Identifier: BSD-2-Clause */
/* The links in a cluster's row, one at a time, so that the work goes by how many were tried. */
#pragma once

#include "report/figures.h"

struct link {
	size_t from, to; /* places in the matrix */
	double value;	 /* NAN if it failed */
};

struct link_cursor {
	struct link link;
	const json_t *values, *links, *failed;
	size_t size, cell, listed;
};

struct link_cursor links_open(const json_t *row);
bool links_next(struct link_cursor *cursor);

#define for_each_link(cursor, row) for (struct link_cursor cursor = links_open(row); links_next(&(cursor));)

/* The figure in the cells of @row's matrix, or NULL if it has none that we know. */
const struct figure *links_figure(const json_t *row);

/* How many places the matrix has, and the end at one of them. */
size_t links_places(const json_t *row);
const json_t *links_end(const json_t *result, const json_t *row, size_t place);

/* The links whose figure is from a starved thread: an array of [from, to], or NULL. */
const json_t *links_starved(const json_t *row);

/* Whether @row is one link of a cluster, measured again. */
bool row_is_retest(const json_t *row);

/* A new array with, for each place, the median of its links out and then of those in; NAN for none. */
double *links_medians(const json_t *row);
