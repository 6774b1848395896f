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

/* Opens @matrix from either form, leaving out what is not a figure. Fails if it is too large. */
int matrix_from_json(struct matrix *matrix, const json_t *json, struct error *err);
