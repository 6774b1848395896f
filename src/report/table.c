/* SPDX-License-Identifier: BSD-2-Clause */
/* A table of text, in a terminal and as Markdown. */
#include "report/table.h"

#include "util/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COLUMNS = 16, WIDEST = 60 };

json_t *table_add(json_t *tables, const char *title)
{
	json_t *table = json_pack("{ss s[]}", "title", title, "lines");

	return json_array_append_new(tables, table) ? NULL : table;
}

size_t table_lines(const json_t *table)
{
	return json_array_size(json_object_get(table, "lines"));
}

static json_t *line_at(const json_t *table, size_t line)
{
	return json_array_get(json_object_get(table, "lines"), line);
}

void table_line(json_t *table)
{
	json_array_append_new(json_object_get(table, "lines"), json_array());
}

void table_cell(json_t *table, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	json_array_append_new(line_at(table, table_lines(table) - 1), text_to_json(text));
}

void table_heading(json_t *table, const char *cells)
{
	table_line(table);
	for (; *cells; cells += strcspn(cells, "|"), cells += *cells == '|')
		table_cell(table, "%.*s", (int)strcspn(cells, "|"), cells);
}

size_t table_columns(const json_t *table)
{
	return json_array_size(line_at(table, 0));
}

static const char *cell_at(const json_t *table, size_t line, size_t column)
{
	return json_string_value(json_array_get(line_at(table, line), column)) ?: "";
}

bool table_is_of_figures(const json_t *table, size_t column)
{
	return *cell_at(table, 0, column) == '>';
}

const char *table_text(const json_t *table, size_t line, size_t column)
{
	return cell_at(table, line, column) + (!line && table_is_of_figures(table, column));
}

static int width_of(const char *text)
{
	return (int)mbstowcs(NULL, text, 0);
}

void table_print(FILE *out, const json_t *table)
{
	size_t columns = MIN(table_columns(table), MOST_COLUMNS);
	int widths[MOST_COLUMNS] = { 0 };

	for (size_t line = 0; line < table_lines(table); line++)
		for (size_t i = 0; i < columns; i++)
			widths[i] = MAX(widths[i], MIN(width_of(table_text(table, line, i)), WIDEST));
	for (size_t line = 0; line < table_lines(table); line++) {
		for (size_t i = 0, gap = 0; i < columns; i++, gap += 2) {
			const char *text = table_text(table, line, i);
			int spare = MAX(widths[i] - width_of(text), 0),
			    before = table_is_of_figures(table, i) ? spare : 0;

			if (*text)
				fprintf(out, "%*s%s", (int)gap + before, "", text);
			gap = *text ? (size_t)(spare - before) : gap + spare;
		}
		fputc('\n', out);
	}
}

void markdown_text(FILE *out, const char *text)
{
	for (const char *at = text; *at; at++) {
		bool in_word = *at == '_' && at > text && isalnum((unsigned char)at[-1]) &&
			       isalnum((unsigned char)at[1]);

		if (strchr("<>&", *at))
			fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", out);
		else
			fprintf(out, strchr("\\`*_[]|~#$", *at) && !in_word ? "\\%c" : "%c", *at);
	}
}

void table_print_markdown(FILE *out, const json_t *table)
{
	for (size_t line = 0; line < table_lines(table); line++) {
		for (size_t i = 0; i < table_columns(table); i++) {
			fputs(i ? " | " : "| ", out);
			markdown_text(out, table_text(table, line, i));
		}
		fputs(" |\n", out);
		for (size_t i = 0; !line && i < table_columns(table); i++)
			fputs(table_is_of_figures(table, i) ? "|--:" : "|---", out);
		fputs(line ? "" : "|\n", out);
	}
}
