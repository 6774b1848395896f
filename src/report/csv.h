/* SPDX-License-Identifier: BSD-2-Clause */
/* Rows as CSV. Every command has the same columns; a figure that a row lacks is an empty cell. */
#pragma once

#include "util/error.h"

#include <stdio.h>

void csv_heading(FILE *out, bool with_file);

/* A cluster's row is followed by a line for each link. @file, unless it is NULL, fills a last column. */
void csv_row(FILE *out, const json_t *result, const json_t *row, const char *file);
