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

/* Location in the tests of one result, one after the other. */
struct result_locator {
	json_t *result;
	const struct fabric *fabric;
	struct link_counts counts;
	bool *used; /* for each port: whether a link has left by it; NULL until a test with routes has passed
		     */
};

/* Revises the findings of the test that @row is a matrix of. @meter may be NULL. */
int locate_in_test(struct result_locator *locator, const json_t *row, const struct link_meter *meter,
		   struct error *err);

/* After the last test. With routes, the result passes only if the links have crossed every cable. */
void locate_finish(struct result_locator *locator, const struct error *err);

/* Both, for every test of @result. */
int locate_in_result(json_t *result, const struct fabric *fabric, const struct link_meter *meter,
		     struct link_counts *counts, struct error *err);
