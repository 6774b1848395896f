/* SPDX-License-Identifier: BSD-2-Clause */
/* What a row is, what it is called, and what its repeats say. */
#pragma once

#include "report/figures.h"
#include "report/label.h"

/* Whether @row ended before it was meant to. A signal is how a row of --forever is meant to end. */
bool row_is_cut_short(const json_t *row);

/* Whether it ran to its end, and did not fail. */
bool row_is_whole(const json_t *row);

/* Whether it is one link of a cluster, measured again, or an attempt of adapters that does not stand. */
static inline bool row_is_retest(const json_t *row)
{
	return value_at(row, "params.from") || value_at(row, "params.attempt");
}

static inline double param_at(const json_t *row, const char *key)
{
	return number_at(json_object_get(row, "params"), key);
}

/* The first of @rows that @is, or NULL. */
const json_t *rows_find(const json_t *rows, bool (*is)(const json_t *row));

/* "cut short", "starved", both, or "", for any of @rows. */
const char *rows_marks(const json_t *rows);

enum { NAME_WHOLE, WITHOUT_TEST = 1, WITHOUT_SIZE = 2, WITHOUT_RATE = 4, WITHOUT_STEP = 8 };

/* "bw write 64 KiB queues=4", less the parts in @without. */
struct label row_name(const json_t *row, unsigned without);

/* "send 8 B to <16 B", for one of the "sizes" of a traced @row. */
struct label row_size_name(const json_t *row, const json_t *class, int op_columns);

/* "ok", "BAD" or "-", for one of the doctor's checks. */
const char *row_check_verdict(const json_t *row);

/* A new object with the keys that say what @row measures. */
json_t *row_identity(const json_t *row);

/* A new object with an array for each set of rows that measure the same thing, keyed by that thing. */
json_t *rows_group(const json_t *result);

/* The settings that every measured row has in common, as a new object or NULL. */
json_t *rows_common_settings(const json_t *result);

/* Puts in @values the figure of each of @rows that has it and @counts, unless that is NULL. Returns how many.
 */
size_t rows_collect(double *values, const json_t *rows, const struct figure *figure,
		    bool (*counts)(const json_t *row));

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
