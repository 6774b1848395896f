/* SPDX-License-Identifier: BSD-2-Clause */
/* A comparison for a person. */
#pragma once

#include "report/table.h"

struct label comparison_outcome(const json_t *comparison);

/* A new string with the rest of the outcome's line, perhaps empty; and a new array of further sentences. */
json_t *comparison_summary(const json_t *comparison);
json_t *comparison_details(const json_t *comparison);

void comparison_print_tables(FILE *out, const json_t *comparison, const struct markup *markup);
void comparison_print(FILE *out, const json_t *comparison, bool markdown);
