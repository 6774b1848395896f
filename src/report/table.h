/* SPDX-License-Identifier: BSD-2-Clause */
/* The one table printer: for a terminal, Markdown and the page, and for rows as they are measured. */
#pragma once

#include "report/escape.h"
#include "report/label.h"
#include "report/show.h"

enum { LEFT = -1, RIGHT = 1 };

/* A list of them ends with an empty one. */
struct column {
	const char *title;
	int width;		      /* the least; negative to align left, as in printf() */
	const char *path;	      /* of its value in a row; NULL if the caller gives the cell */
	struct shown (*show)(double); /* NULL if that value is text */
};

/* The cells of the columns that have no path, in order. A line ends where they run out. */
#define CELLS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A table whose columns grow to fit its lines. Set the first two, add lines, and print it once. */
struct table {
	const char *title; /* NULL for none, in a terminal */
	const struct column *columns;
	json_t *lines;
};

struct line_tags {
	const char *start, *left_cell, *right_cell, *cell_end, *end;
};

/* What is written around the parts of a table. */
struct markup {
	const struct escapes *escapes;
	int gap; /* between columns, which are then padded */
	const char *start, *start_long, *after_title, *end;
	struct line_tags heading, body;
	const char *left_rule, *right_rule, *rule_end; /* under the heading */
};

extern const struct markup plain_markup, markdown_markup, html_markup;

/* If @row is NULL, the columns that have a path stay empty. @cells may be NULL. */
void table_add(struct table *table, const json_t *row, const char *const *cells);

/* Adds to the last line. */
void table_add_cell(struct table *table, const char *text);

/* Prints nothing if there is no line. Frees the lines. */
void table_print(FILE *out, struct table *table, const struct markup *markup);

/* For lines that cannot wait for the rest. The caller ends a row's line, perhaps with remarks. */
void table_print_heading(FILE *out, const struct column *columns);
void table_print_row(FILE *out, const struct column *columns, const json_t *row, const char *const *cells);

/* The number at @path as @show gives it, or "-" if there is none. */
struct shown show_at(const json_t *object, const char *path, struct shown (*show)(double));
