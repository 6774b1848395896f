/* SPDX-License-Identifier: BSD-2-Clause */
/* Naming rows, gathering their repeats, and what the repeats say. */
#pragma once

#include "report/figures.h"
#include "report/text.h"

/* A new object with the same members in the order of their keys, so that a file's order does not show. */
json_t *sorted_copy(const json_t *object);

/* Any value as printable text. An object is key=value words. */
struct label value_label(const json_t *value);

/* The items of an array, with @between them. */
struct label list_label(const json_t *list, const char *between);

enum { NAME_WHOLE, WITHOUT_TEST = 1, WITHOUT_SIZE = 2, WITHOUT_RATE = 4, WITHOUT_STEP = 8 };

/* "bw write 64 KiB queues=4", less the parts in @without. */
struct label row_name(const json_t *row, unsigned without);

/* A new object with the keys that say what @row measures. */
json_t *row_identity(const json_t *row);

/* A new object with an array for each set of rows that measure the same thing, keyed by that thing. */
json_t *rows_group(const json_t *result);

/* What repeats say of one figure. Rows that failed, or do not have it, are left out. */
struct estimate {
	size_t count;
	double value; /* their mean, less the highest and the lowest fifth; NAN if there is none */
	double least, most;
	size_t kept;   /* how many are in that mean */
	double spread; /* of one repeat, as a variance to be divided by @kept; NAN if there is one only */
};

struct estimate rows_estimate(const json_t *rows, const struct figure *figure);

/* One number for the repeats: their estimate, but the extreme of a minimum, a maximum or a count of faults.
 */
double rows_figure(const json_t *rows, const struct figure *figure);

void sort_values(double *values, size_t count);
