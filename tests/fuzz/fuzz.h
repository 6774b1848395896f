/* SPDX-License-Identifier: BSD-2-Clause */
/* What the fuzz targets share. A target aborts when its input shows a fault. */
#pragma once

#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>

/* The target. libFuzzer calls it, or replay.c. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                                   \
	((condition) ? (void)0                                                                               \
		     : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Whether @text has no control characters but those @allowed. */
bool is_plain(const char *text, const char *allowed);

/* A call fails exactly when it says why, and what it says can go to a terminal. */
void require_explained(int rc, const struct error *err);

/* @result can be saved and read back, and nothing that is printed of it can steer a terminal. */
void require_harmless(json_t *result);

/* The input's first line, which is taken off it, cut at each space. */
struct words {
	char text[4096];
	int count;
	char *word[256]; /* ends with NULL */
};

void words_take(struct words *words, const uint8_t **data, size_t *size);

/* The path of a file in memory that holds @data, until the next call. */
const char *file_holding(const void *data, size_t size);
