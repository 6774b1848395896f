/* SPDX-License-Identifier: BSD-2-Clause */
/* The one table printer. */
#include "report/table.h"

#include <stdlib.h>

enum { MOST_COLUMNS = 20, WIDEST = 60, MOST_LINES_OPEN = 40 };

static const struct escapes no_escapes;

/* clang-format off */
const struct markup plain_markup = {
	&no_escapes, .gap = 2,
	.start = "\n", .after_title = ":\n",
	.heading.end = "\n", .body.end = "\n",
};

const struct markup markdown_markup = {
	&(const struct escapes){ {
		['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['\\'] = "\\\\", ['`'] = "\\`", ['*'] = "\\*",
		['_'] = "\\_", ['['] = "\\[", [']'] = "\\]", ['|'] = "\\|", ['~'] = "\\~", ['#'] = "\\#",
		['$'] = "\\$",
	} },
	.start = "\n### ", .after_title = "\n\n",
	.heading = { "|", " ", " ", " |", "\n" },
	.body = { "|", " ", " ", " |", "\n" },
	.left_rule = "|---", .right_rule = "|--:", .rule_end = "|\n",
};

const struct markup html_markup = {
	&(const struct escapes){ {
		['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&#34;", ['\''] = "&#39;",
	} },
	.start = "<details open><summary>", .start_long = "<details><summary>",
	.after_title = "</summary><div class=\"scroll\"><table>", .end = "</table></div></details>\n",
	.heading = { "<thead><tr>", "<th>", "<th class=\"figure\">", "</th>", "</tr></thead>\n" },
	.body = { "<tr>", "<td>", "<td class=\"figure\">", "</td>", "</tr>\n" },
};
/* clang-format on */

/* Rows that are printed as they come, in the columns' own widths. */
static const struct markup live_markup = { &no_escapes, .gap = 1, .heading.end = "\n" };

struct shown show_at(const json_t *object, const char *path, struct shown (*show)(double))
{
	const json_t *value = value_at(object, path);

	return json_is_number(value) ? show(json_number_value(value)) : (struct shown){ "-" };
}

static json_t *make_line(const struct column *columns, const json_t *row, const char *const *cells)
{
	json_t *line = json_array();

	for (const struct column *c = columns; c->title && (c->path || (cells && *cells)); c++) {
		if (!c->path)
			json_array_append_new(line, text_to_json(*cells++));
		else if (c->show && row)
			json_array_append_new(line, text_to_json(show_at(row, c->path, c->show).text));
		else
			json_array_append_new(line, text_to_json(value_label(value_at(row, c->path)).text));
	}
	return line;
}

void table_add(struct table *table, const json_t *row, const char *const *cells)
{
	table->lines = table->lines ?: json_array();
	json_array_append_new(table->lines, make_line(table->columns, row, cells));
}

void table_add_cell(struct table *table, const char *text)
{
	json_array_append_new(json_array_get(table->lines, json_array_size(table->lines) - 1),
			      text_to_json(text));
}

static const char *cell_at(const json_t *line, size_t column)
{
	return json_string_value(json_array_get(line, column)) ?: "";
}

static int width_of(const char *text)
{
	return (int)mbstowcs(NULL, text, 0);
}

static void put(FILE *out, const char *tag)
{
	fputs(tag ?: "", out);
}

/* Prints the heading if @line is NULL. Spaces are held back until text follows them. */
static void print_line(FILE *out, const struct markup *markup, const struct column *columns,
		       const json_t *line)
{
	const struct line_tags *tags = line ? &markup->body : &markup->heading;
	int spaces = 0;

	put(out, tags->start);
	for (const struct column *c = columns; c->title; c++) {
		const char *text = line ? cell_at(line, c - columns) : c->title;
		int padding = markup->gap ? MAX(abs(c->width) - width_of(text), 0) : 0;
		int before = c->width > 0 ? padding : 0;

		if (*text) {
			fprintf(out, "%*s", spaces + before, "");
			spaces = -before;
		}
		put(out, c->width > 0 ? tags->right_cell : tags->left_cell);
		escape_print(out, text, markup->escapes);
		put(out, tags->cell_end);
		spaces += padding + markup->gap;
	}
	put(out, tags->end);
}

static void fit_columns(const struct table *table, struct column *fitted)
{
	for (size_t i = 0; i < MOST_COLUMNS && table->columns[i].title; i++) {
		int width = MAX(abs(table->columns[i].width), width_of(table->columns[i].title));

		for_each_json(line, table->lines)
			width = MAX(width, MIN(width_of(cell_at(line, i)), WIDEST));
		fitted[i] = (struct column){ table->columns[i].title,
					     table->columns[i].width > 0 ? width : -width };
	}
}

void table_print(FILE *out, struct table *table, const struct markup *markup)
{
	struct column columns[MOST_COLUMNS + 1] = { 0 };
	bool folded = markup->start_long && json_array_size(table->lines) >= MOST_LINES_OPEN;

	if (!table->lines)
		return;
	fit_columns(table, columns);
	put(out, folded ? markup->start_long : markup->start);
	if (table->title) {
		escape_print(out, table->title, markup->escapes);
		put(out, markup->after_title);
	}
	print_line(out, markup, columns, NULL);
	for (const struct column *c = columns; c->title; c++)
		put(out, c->width > 0 ? markup->right_rule : markup->left_rule);
	put(out, markup->rule_end);
	for_each_json(line, table->lines)
		print_line(out, markup, columns, line);
	put(out, markup->end);
	json_decref(table->lines);
}

void table_print_heading(FILE *out, const struct column *columns)
{
	print_line(out, &live_markup, columns, NULL);
}

void table_print_row(FILE *out, const struct column *columns, const json_t *row, const char *const *cells)
{
	json_auto_t *line = make_line(columns, row, cells);

	if (line)
		print_line(out, &live_markup, columns, line);
}
