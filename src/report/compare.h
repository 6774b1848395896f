/* SPDX-License-Identifier: BSD-2-Clause */
/* What got better or worse between two results. The comparison is a document too. */
#pragma once

#include "report/figures.h"
#include "report/read.h"

#include <stdio.h>

enum { OLD, NEW };

struct criteria {
	double threshold_percent, tail_threshold_percent;
	const json_t *figures;	  /* an object whose keys name those to judge; empty for the usual ones */
	const struct texts *only; /* rows must answer to the words of one of these, if there are any */
};

/*
 * A new document, in the form that docs/reports.md gives, from the two of @sources. If nothing can be
 * compared it also sets @err, with code "usage".
 */
json_t *compare(const struct sources *sources, const struct criteria *criteria, struct error *err);

/*
 * For a person: a new array of the outcome, the rest of its line (perhaps empty), and further sentences;
 * and a new array of tables (table.h).
 */
json_t *comparison_verdict(const json_t *comparison);
json_t *comparison_tables(const json_t *comparison);

void comparison_print(FILE *out, const json_t *comparison, bool markdown);
