/* SPDX-License-Identifier: BSD-2-Clause */
/* A comparison for a person. */
#pragma once

#include "report/table.h"

struct comparison_verdict {
	struct label outcome;
	json_t *gist;	 /* the rest of the outcome's line, perhaps empty */
	json_t *details; /* further sentences */
};

struct comparison_verdict comparison_verdict(const json_t *comparison);
void comparison_verdict_free(struct comparison_verdict *verdict);

void comparison_print_tables(FILE *out, const json_t *comparison, const struct markup *markup);
void comparison_print(FILE *out, const json_t *comparison, bool markdown);
