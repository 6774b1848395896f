/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing HTML. */
#include "report/page/html.h"

#include "report/table.h"

#include <stdarg.h>

static PRINTF(2, 0) void write_text(FILE *out, const char *format, va_list arguments)
{
	char text[4096], *rest = text, *line;

	vsnprintf(text, sizeof text, format, arguments);
	while ((line = strsep(&rest, "\n"))) {
		escape_print(out, text_copy(line, strlen(line) + 1, line), html_markup.escapes);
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

void html_figure(FILE *out, const char *title, const char *caption)
{
	fputs("<figure><figcaption>", out);
	html_element(out, "h2", "%s", title);
	if (caption)
		html_element(out, "p", "%s", caption);
	fputs("</figcaption>\n", out);
}
