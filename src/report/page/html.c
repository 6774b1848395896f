/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing HTML. */
#include "report/page/html.h"

#include "report/table.h"

struct html_text html(const char *text)
{
	struct html_text escaped;

	TEXT_COPY(escaped.text, escape(escaped.text, sizeof escaped.text, text, html_markup.escapes));
	return escaped;
}

void html_element(FILE *out, const char *opening, const char *text)
{
	fprintf(out, "<%s>%s</%.*s>", opening, html(text).text, (int)strcspn(opening, " "), opening);
}

void html_figure(FILE *out, const char *title, const char *caption)
{
	fprintf(out, "<figure><figcaption><h2>%s</h2>", html(title).text);
	if (caption)
		html_element(out, "p", caption);
	fputs("</figcaption>\n", out);
}
