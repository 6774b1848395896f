/* SPDX-License-Identifier: BSD-2-Clause */
/* Text from users, peers and files, made safe to show. */
#pragma once

#include "util/base.h"

#include <jansson.h>

/* Copies @from, cut to fit, with '?' for each byte that is not part of a printable character. */
char *text_copy(char *to, size_t room, const char *from);
#define TEXT_COPY(array, from) text_copy(array, sizeof(array), from)

/* Adds to the string in @to, cut to fit. */
PRINTF(3, 4) void text_append(char *to, size_t room, const char *format, ...);

/* Prints into @to, cut to fit, and returns it. FORMAT()'s string lasts to the end of the enclosing block. */
PRINTF(3, 4) char *text_format(char *to, size_t room, const char *format, ...);
#define FORMAT(...) text_format((char[FORMAT_BYTES]){ 0 }, FORMAT_BYTES, __VA_ARGS__)
#define FORMAT_BYTES 512

/* Cuts white space, and any of @others, off both ends. Returns the new start. */
char *text_strip(char *text, const char *others);

/* A JSON string of the printable copy of @text, or JSON null if @text is NULL or empty. */
json_t *text_to_json(const char *text);

/* The string at @key in @object, or "" if there is none. */
const char *text_at(const json_t *object, const char *key);

/* Where @word stands in the NULL-terminated @words, ignoring case and taking '_' for '-'; or -1. */
int text_find(const char *const *words, const char *word);

/* Finds the nearest of several names to a mistyped word. Set @word, then offer each name. */
struct suggestion {
	const char *word;
	const char *nearest; /* NULL while nothing is close */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
