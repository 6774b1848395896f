/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a result: ours, or perftest's, which becomes a document like ours. */
#pragma once

#include "util/error.h"

#include <string.h>

#define READ_MOST_BYTES (512 * MIB)

/*
 * Each returns a new document whose known keys have the types of the schema, with "ends", "results",
 * "findings" and "warnings" as arrays of objects; or NULL, with code "usage" and a message that names
 * the file and the place.
 */
json_t *result_read(const char *path, struct error *err); /* "-" is standard input */

/* @text has a NUL after its @length bytes. */
json_t *result_parse(const char *name, const char *text, size_t length, struct error *err);

/* What a message calls the file at @path. */
static inline const char *result_name(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard input" : path;
}
