/* SPDX-License-Identifier: BSD-2-Clause */
/* Naming rows, gathering their repeats, and what the repeats say. */
#pragma once

#include "report/figures.h"
#include "report/text.h"

bool flag_at(const json_t *object, const char *key);

/* Whether @row ended before it was meant to. A signal is how a row of --forever is meant to end. */
bool row_is_cut_short(const json_t *row);

/* Whether it ran to its end, and did not fail. */
bool row_is_whole(const json_t *row);

/* "cut short", "starved", both, or "", for any of @rows. */
const char *rows_marks(const json_t *rows);

/* "node1 mlx5_0 to node2 mlx5_0" */
struct label result_path(const json_t *result);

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

/* What repeats say of one figure. Those that are cut short count only if no other has it. */
struct estimate {
	size_t count;
	double value; /* their mean, less the highest and the lowest fifth; NAN if there is none */
	double least, most;
};

struct estimate rows_estimate(const json_t *rows, const struct figure *figure);

/* One number for the repeats: their estimate, but the extreme of a minimum, a maximum or a count of faults.
 */
double rows_figure(const json_t *rows, const struct figure *figure);

void sort_values(double *values, size_t count);

/* Sorts @values. NAN if there are none. */
double median_of_values(double *values, size_t count);
