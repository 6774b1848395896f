/* SPDX-License-Identifier: BSD-2-Clause */
/* One figure for each link between a cluster's ends, and its form in a result. */
#pragma once

#include "util/error.h"

enum { MATRIX_MAX_SIZE = 16384 };

/* A cell holds a figure, which is above 0, or one of these. */
#define CELL_UNTRIED 0.0F
#define CELL_FAILED (-1.0F)

/* The data goes from one end to the other. Both count from 0 within the matrix. */
struct hop {
	uint32_t from, to;
};

struct matrix {
	uint32_t size;
	float *cells;
};

/* Every cell starts as CELL_UNTRIED. */
int matrix_open(struct matrix *matrix, size_t size, struct error *err);
void matrix_close(struct matrix *matrix);

static inline float *matrix_cell(const struct matrix *matrix, uint32_t from, uint32_t to)
{
	return &matrix->cells[(size_t)from * matrix->size + to];
}

/*
 * A row's "matrix", to four digits, whose ends are those from @first_end on. It has "values", an
 * array for each sender; or, if few links were tried, "links", each as [from, to, figure].
 */
json_t *matrix_to_json(const struct matrix *matrix, const char *figure, size_t first_end);

/* The same with "packed" in their place: see packed_matrix.h. */
json_t *matrix_to_packed_json(const struct matrix *matrix, const char *figure, size_t first_end);

/* About how long the text of the first form is, if so many links were tried. */
double matrix_json_bytes(size_t size, size_t links);

/* A cell to four digits. */
json_t *matrix_figure(float cell);

/* Opens @matrix from any form, leaving out what is not a figure. Fails if it is too large. */
int matrix_from_json(struct matrix *matrix, const json_t *json, struct error *err);

/* A row's "matrix" keeps each link's first figure. Its "retested" has those that the verdict used instead. */
void matrix_add_retested(json_t *json, struct hop hop, float cell);
void matrix_apply_retests(struct matrix *matrix, const json_t *json);
