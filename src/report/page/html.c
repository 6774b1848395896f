/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing HTML. */
#include "report/page/html.h"

#include "report/table.h"
#include "util/text.h"

#include <stdarg.h>
#include <string.h>

enum { MOST_LINES_OPEN = 40 };

static PRINTF(2, 0) void write_text(FILE *out, const char *format, va_list arguments)
{
	char text[4096], *rest = text, *line;

	vsnprintf(text, sizeof text, format, arguments);
	while ((line = strsep(&rest, "\n"))) {
		for (const char *at = text_copy(line, strlen(line) + 1, line); *at; at++) {
			if (*at == '<' || *at == '>' || *at == '&')
				fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", out);
			else if (*at == '"' || *at == '\'')
				fprintf(out, "&#%d;", *at);
			else
				fputc(*at, out);
		}
		fputs(rest ? "\n" : "", out);
	}
}

void html_text(FILE *out, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_text(out, format, arguments);
	va_end(arguments);
}

void html_element(FILE *out, const char *opening, const char *format, ...)
{
	va_list arguments;

	fprintf(out, "<%s>", opening);
	va_start(arguments, format);
	write_text(out, format, arguments);
	va_end(arguments);
	fprintf(out, "</%.*s>", (int)strcspn(opening, " "), opening);
}

void html_table(FILE *out, const json_t *table)
{
	static const char *const cells[2][2] = { { "td", "td class=\"figure\"" },
						 { "th", "th class=\"figure\"" } };

	fprintf(out, "<details%s>", table_lines(table) <= MOST_LINES_OPEN ? " open" : "");
	html_element(out, "summary", "%s", text_at(table, "title"));
	fputs("<div class=\"scroll\"><table>", out);
	for (size_t line = 0; line < table_lines(table); line++) {
		fputs(line ? "<tr>" : "<thead><tr>", out);
		for (size_t i = 0; i < table_columns(table); i++)
			html_element(out, cells[!line][table_is_of_figures(table, i)], "%s",
				     table_text(table, line, i));
		fputs(line ? "</tr>\n" : "</tr></thead>\n", out);
	}
	fputs("</table></div></details>\n", out);
}

void html_figure(FILE *out, const char *title, const char *note)
{
	fputs("<figure><figcaption>", out);
	html_element(out, "h2", "%s", title);
	if (note)
		html_element(out, "p", "%s", note);
	fputs("</figcaption>\n", out);
}
