/* SPDX-License-Identifier: BSD-2-Clause */
/* A table of text, to be shown in a terminal, as Markdown or in a page. It is a JSON object. */
#pragma once

#include "util/error.h"

#include <stdio.h>

/* Adds a table to the array @tables, and returns it. Its first line is the heading. */
json_t *table_add(json_t *tables, const char *title);

/* Starts a line, and adds a printable copy of a cell to it. A heading's cell that starts with '>' is of
 * figures. */
void table_line(json_t *table);
PRINTF(2, 3) void table_cell(json_t *table, const char *format, ...);

/* A line with the cells in @cells, which has '|' between them. */
void table_heading(json_t *table, const char *cells);

size_t table_lines(const json_t *table);
size_t table_columns(const json_t *table);
const char *table_text(const json_t *table, size_t line, size_t column);
bool table_is_of_figures(const json_t *table, size_t column);

void table_print(FILE *out, const json_t *table);
void table_print_markdown(FILE *out, const json_t *table);

/* So that it stays text. */
void markdown_text(FILE *out, const char *text);
