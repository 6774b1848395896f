/* SPDX-License-Identifier: BSD-2-Clause */
/* A text file line by line, whatever its line ends, in UTF-8 or UTF-16. */
#pragma once

#include "util/error.h"

#include <iconv.h>
#include <stdio.h>

enum { TOPOLOGY_MAX_LINE_BYTES = 1 << 20 };

struct lines {
	const char *name;
	char *text;    /* the current line, with no spaces at its ends; the reader may change it */
	size_t number; /* from 1 */
	struct error *err;

	FILE *in;
	uint64_t most_bytes, bytes;
	char *buffer, *next, *end; /* the text that is left is from @next to a NUL at @end */
	bool after_cr;

	/* Only for UTF-16. */
	iconv_t converter;
	char *wide;
	size_t wide_left; /* the start of a character that the last block cut */
};

void lines_open(struct lines *lines, FILE *in, const char *name, uint64_t most_bytes, struct error *err);
void lines_close(struct lines *lines);

/* Goes to the next line that is neither empty nor a # comment. Returns false at the end, or if @err is set.
 */
bool lines_next(struct lines *lines);

/* Fails with the file's name and the line's number before the message. */
#define lines_fail(lines, remedy, ...) (lines_set_error(lines, remedy, __VA_ARGS__), -1)
PRINTF(3, 4) void lines_set_error(struct lines *lines, const char *remedy, const char *format, ...);

/* Puts the name and the number before a failure that is already in @err. Returns -1. */
int lines_place_error(struct lines *lines);
