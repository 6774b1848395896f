/* SPDX-License-Identifier: BSD-2-Clause */
/* Saves a file whole or not at all. */
#pragma once

#include "model/error.h"

#include <limits.h>
#include <stdio.h>

struct saved_file {
	char path[PATH_MAX];
	bool in_place; /* a device or a pipe, which cannot be replaced */
};

/* Expands %h, %p, %r and %% in @pattern, and checks that it can be written. Fails with code "usage". */
int file_prepare(struct saved_file *file, const char *option, const char *pattern, struct error *err);

/* Has @write fill a new file, which then takes the old one's place. @write returns 0 or -1. */
int file_save(const struct saved_file *file, int (*write)(FILE *out, const void *content),
	      const void *content, struct error *err);

/* Saves a result. If it is a failure and the old file is not, the old one is kept as PATH.~N~. */
int file_save_result(const struct saved_file *file, const json_t *result, struct error *err);

/* Writes a document with a row or an end on each line, so that it reads well in a diff. */
int json_write_document(FILE *out, const void *document);
