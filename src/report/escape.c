/* SPDX-License-Identifier: BSD-2-Clause */
/* Escapes text by a table of characters. */
#include "report/escape.h"

#include <ctype.h>
#include <string.h>

enum { MOST_PRINTED = 24 * 1024 };

/* An underscore inside a word means nothing, even in Markdown. */
static const char *escape_of(const char *text, const char *at, const struct escapes *escapes)
{
	if (*at == '_' && at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]))
		return NULL;
	return isascii(*at) ? escapes->of[(unsigned char)*at] : NULL;
}

char *escape(char *to, size_t room, const char *text, const struct escapes *escapes)
{
	char *end = to;

	for (const char *at = text; *at; at++) {
		const char *written = escape_of(text, at, escapes);
		size_t length = written ? strlen(written) : 1;

		if (length >= room - (size_t)(end - to))
			break;
		end = mempcpy(end, written ?: at, length);
	}
	*end = '\0';
	return to;
}

void escape_print(FILE *out, const char *text, const struct escapes *escapes)
{
	char escaped[MOST_PRINTED];

	fputs(escape(escaped, sizeof escaped, text, escapes), out);
}
