/* SPDX-License-Identifier: BSD-2-Clause */
/* The one way to walk the links in a cluster's row. The work goes by how many were tried. */
#pragma once

#include "report/figures.h"

struct matrix_link {
	size_t from, to; /* places in the matrix */
	double value;	 /* NAN if it failed */
	bool starved;	 /* known only in a link_index */
};

struct link_cursor {
	struct matrix_link link;
	const json_t *values, *links, *failed, *levels, *lines;
	size_t size, cell, listed;
};

struct link_cursor links_open(const json_t *row);
bool links_next(struct link_cursor *cursor);

#define for_each_link(cursor, row) for (struct link_cursor cursor = links_open(row); links_next(&(cursor));)

/* The links by sender and then by receiver. The caller frees @links, which is NULL if memory ran out. */
struct link_index {
	struct matrix_link *links;
	size_t count;
};

struct link_index links_index(const json_t *row);

/* NULL if it was not tried. */
struct matrix_link *links_find(const struct link_index *index, size_t from, size_t to);

/* The figure in the cells of @row's matrix, or NULL if it has none that we know. */
const struct figure *links_figure(const json_t *row);

/* What a healthy link gives. Older results judged against the median. */
static inline double links_standard(const json_t *row)
{
	return number_at(row, "standard") ?: figure_in(links_figure(row), row);
}

/* How many places the matrix has, and the end at one of them. */
static inline size_t links_places(const json_t *row)
{
	return count_at(json_object_get(row, "matrix"), "ends");
}

const json_t *links_end(const json_t *result, const json_t *row, size_t place);

static inline const char *links_host(const json_t *result, const json_t *row, size_t place)
{
	return text_at(links_end(result, row, place), "host");
}

/* The links whose figure is from a starved thread: an array of [from, to], or NULL. */
static inline const json_t *links_starved(const json_t *row)
{
	return value_at(row, "matrix.starved");
}

/* A new array with, for each place, the median of its links out and then of those in; NAN for none. */
double *links_medians(const json_t *row);

static inline const char *links_direction(size_t index_in_medians)
{
	return index_in_medians % 2 ? "receiving" : "sending";
}
