/* SPDX-License-Identifier: BSD-2-Clause */
/* What got better or worse between two results. The comparison is a document too. */
#pragma once

#include "report/figures.h"
#include "report/read.h"

#include <stdio.h>

enum { OLD, NEW };

#define NO_REGRESSION "No regression"

struct criteria {
	double threshold_percent;
	const json_t *figures; /* an object whose keys name those to judge; empty for the usual ones */
};

/*
 * A new document, in the form that docs/reports.md gives, from the two of @sources. If nothing can be
 * compared it also sets @err, with code "usage". NULL if memory ran out.
 */
json_t *compare(const struct sources *sources, const struct criteria *criteria, struct error *err);

/* A new array of what differs between two results' ends, and between the settings of @pairs of rows. */
json_t *differences_list(const json_t *old, const json_t *new, const json_t *pairs);

/* For a person: a new array of sentences, the verdict first; and a new array of tables (table.h). */
json_t *comparison_verdict(const json_t *comparison);
json_t *comparison_tables(const json_t *comparison);

void comparison_print(FILE *out, const json_t *comparison, bool markdown);
