/* SPDX-License-Identifier: BSD-2-Clause */
/* Location in a cluster's result: a saved one, or one whose run can still measure. */
#pragma once

#include "fabric/cover.h"

struct link_meter {
	/*
	 * Measures links that share no cable, at once, as for the matrix in @row. Each cell is as in a
	 * matrix, and stays CELL_UNTRIED if there is no true figure.
	 */
	int (*measure)(void *context, const json_t *row, const struct cover_link *links, size_t count,
		       float *cells, struct error *err);
	void *context;
};

/* How many links were judged, and how many of them were bad. */
struct link_counts {
	size_t links, bad;
};

/* Revises the findings of the test that @row is a matrix of, and adds to @counts. @meter may be NULL. */
int locate_in_test(json_t *result, const json_t *row, const struct fabric *fabric,
		   const struct link_meter *meter, struct link_counts *counts, struct error *err);

/* The same for every test of @result. With routes, it passes only if the links have crossed every cable. */
int locate_in_result(json_t *result, const struct fabric *fabric, const struct link_meter *meter,
		     struct link_counts *counts, struct error *err);
