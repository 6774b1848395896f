/* SPDX-License-Identifier: BSD-2-Clause */
/* A row's adapters, as rows of their own and as tables. */
#pragma once

#include "report/table.h"

/* A new array with a row of kind "adapter" for each. Its params name the adapter. */
json_t *adapter_rows(const json_t *row);

/* The lines that follow @row in a terminal, if it has several adapters. */
void adapters_print_lines(FILE *out, const json_t *row);

/* A table of each adapter's figures: that of the command adapters, or one for any rows that have several. */
void adapters_print_tables(FILE *out, const json_t *result, const struct markup *markup);

/* The findings that are about adapters. */
void adapters_print_findings(FILE *out, const json_t *result);
