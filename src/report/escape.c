/* SPDX-License-Identifier: BSD-2-Clause */
/* Escapes text by a table of characters. */
#include "report/escape.h"

#include "util/text.h"

#include <ctype.h>

/* An underscore inside a word means nothing, even in Markdown. */
static const char *escape_of(const char *text, const char *at, const struct escapes *escapes)
{
	if (*at == '_' && at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]))
		return NULL;
	return isascii(*at) ? escapes->of[(unsigned char)*at] : NULL;
}

void escape_print(FILE *out, const char *text, const struct escapes *escapes)
{
	for (const char *at = text; *at; at++)
		fputs(escape_of(text, at, escapes) ?: (char[]){ *at, '\0' }, out);
}

void escape_append(char *to, size_t room, const char *text, const struct escapes *escapes)
{
	for (const char *at = text; *at; at++)
		text_append(to, room, "%s", escape_of(text, at, escapes) ?: (char[]){ *at, '\0' });
}
