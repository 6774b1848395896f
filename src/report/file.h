/* SPDX-License-Identifier: BSD-2-Clause */
/* Saves a file whole or not at all. */
#pragma once

#include "util/error.h"

#include <limits.h>
#include <stdio.h>

struct saved_file {
	char path[PATH_MAX];
	bool in_place; /* a device or a pipe, which cannot be replaced */
	bool is_stdout;
};

/*
 * Expands %h, %p, %r and %% in @pattern; "-" is standard output. Fails with code "usage" if the file cannot
 * be made, and "output" if its disk is full.
 */
int file_prepare(struct saved_file *file, const char *option, const char *pattern, struct error *err);

/*
 * For a file that is no result, and begins with @opening. Fails with code "usage" if there is an old one
 * that begins otherwise: it may be a result, in any form and however much of it is left.
 */
int file_check_kind(const struct saved_file *file, const char *option, const char *opening,
		    struct error *err);

/* Whether saving one would replace the other, or be mixed with it. */
bool file_same(const struct saved_file *a, const struct saved_file *b);

/* Has @write fill a new file, which then takes the old one's place. @write returns 0 or -1. */
int file_save(const struct saved_file *file, int (*write)(FILE *out, const void *content),
	      const void *content, struct error *err);

/* Saves a result. If it is a failure, the old file is kept as PATH.~N~, unless that holds no figures. */
int file_save_result(const struct saved_file *file, const json_t *result, struct error *err);

/* PATH.partial holds a result while its run goes on. The @first save keeps an earlier run's, as above. */
int file_save_partial(const struct saved_file *file, const json_t *result, bool first, struct error *err);
void file_remove_partial(const struct saved_file *file);

/* Writes a document with a row or an end on each line, so that it reads well in a diff. */
int json_write_document(FILE *out, const void *document);
