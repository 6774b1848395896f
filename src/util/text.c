/* SPDX-License-Identifier: BSD-2-Clause */
/* Text from users, peers and files, made safe to show. */
#include "util/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { LONGEST_WORD = 48 };

char *text_copy(char *to, size_t room, const char *from)
{
	size_t length = strnlen(from, room - 1);

	memmove(to, from, length);
	to[length] = '\0';
	for (size_t at = 0; at < length;) {
		wchar_t character;
		size_t bytes = mbrtowc(&character, to + at, length - at, &(mbstate_t){ 0 });

		if (bytes <= length - at && iswprint((wint_t)character))
			at += bytes;
		else
			to[at++] = '?';
	}
	return to;
}

void text_append(char *to, size_t room, const char *format, ...)
{
	size_t used = strlen(to);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(to + used, room - used, format, arguments);
	va_end(arguments);
}

char *text_format(char *to, size_t room, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(to, room, format, arguments);
	va_end(arguments);
	return to;
}

char *text_strip(char *text, const char *others)
{
	while (*text && (isspace((unsigned char)*text) || strchr(others, *text)))
		text++;
	for (char *end = strchr(text, '\0');
	     end > text && (isspace((unsigned char)end[-1]) || strchr(others, end[-1]));)
		*--end = '\0';
	return text;
}

json_t *text_to_json(const char *text)
{
	json_t *string = text && *text ? json_string_nocheck(text) : NULL;
	char *copy = (char *)json_string_value(string);

	/* It keeps its length, and nobody else has seen it yet. */
	if (copy)
		text_copy(copy, strlen(copy) + 1, copy);
	return string ?: json_null();
}

const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static int fold(char letter)
{
	return letter == '_' ? '-' : tolower((unsigned char)letter);
}

int text_find(const char *const *words, const char *word)
{
	for (int i = 0; words[i]; i++) {
		size_t at = 0;

		while (word[at] && fold(word[at]) == fold(words[i][at]))
			at++;
		if (!word[at] && !words[i][at])
			return i;
	}
	return -1;
}

/* Insertions, deletions, replacements and swaps of neighbours that turn @a into @b. */
static size_t edits_between(const char *a, const char *b)
{
	size_t rows = strnlen(a, LONGEST_WORD), columns = strnlen(b, LONGEST_WORD);
	size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
	size_t length = strlen(suggestion->word), shorter = MIN(length, strlen(name));
	bool prefix = shorter && strncasecmp(suggestion->word, name, shorter) == 0;
	size_t distance = edits_between(suggestion->word, name);

	if (prefix)
		distance = MIN(distance, 1);
	if (distance <= 1 + length / 4 && (!suggestion->nearest || distance < suggestion->distance)) {
		suggestion->nearest = name;
		suggestion->distance = distance;
	}
}
