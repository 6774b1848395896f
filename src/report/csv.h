/* SPDX-License-Identifier: BSD-2-Clause */
/* Rows as CSV. Every command has the same columns; a figure that a row lacks is an empty cell. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void csv_heading(FILE *out);
void csv_row(FILE *out, const json_t *result, const json_t *row);
