/* SPDX-License-Identifier: BSD-2-Clause */
/* The matrices that one test of a cluster's result has on its rails, as evidence for location. */
#pragma once

#include "fabric/evidence.h"
#include "result/matrix.h"

enum { MOST_DISTANCES = 8 };

struct rail_matrix {
	json_t *row;
	struct matrix matrix;
	uint32_t size, *ends; /* for each of its places */

	/* What a healthy link gives. Latency grows with the cables between two leaves, so it goes by those.
	 */
	float standards[MOST_DISTANCES];
};

struct test_matrices {
	const struct fabric *fabric;
	bool latency;
	struct rail_matrix rails[FABRIC_MAX_RAILS]; /* a rail with no matrix has no row */
	uint32_t *places;			    /* for each end, its place in its rail's matrix */
	struct evidence evidence;
};

/* Whether @row has a matrix of links that each had their hosts to themselves. */
bool row_has_pairs(const json_t *row);

/* Whether two rows, of matrices or of single links, are of the same test, operation and size. */
bool rows_test_alike(const json_t *one, const json_t *other);

/* Reads every matrix of @result that is like @row. A link that was tested again has its best figure. */
int test_matrices_open(struct test_matrices *matrices, json_t *result, const struct fabric *fabric,
		       const json_t *row, struct error *err);
void test_matrices_close(struct test_matrices *matrices);

/* The score of a @cell that is a figure or CELL_FAILED. */
float test_matrices_score(const struct test_matrices *matrices, struct end_pair pair, float cell);

/* Keeps a deciding link in its matrix's "deciding", as [from, to, figure], with null if it failed. */
void test_matrices_record(struct test_matrices *matrices, struct end_pair pair, float cell);
