/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a result: ours, or perftest's, which becomes a document like ours. */
#pragma once

#include "model/option.h"

#define READ_MOST_BYTES (512 * MIB)

/*
 * Each returns a new document whose known keys have the types of the schema, with "ends", "results",
 * "findings" and "warnings" as arrays of objects; or NULL, with code "usage" and a message that names
 * the file and the place.
 */
json_t *result_read(const char *path, struct error *err); /* "-" is standard input */

/* @text has a NUL after its @length bytes. */
json_t *result_parse(const char *name, const char *text, size_t length, struct error *err);

struct sources {
	const char *names[LIST_MAX]; /* not yet printable */
	json_t *results;	     /* an array, which is the caller's to free even after a failure */
};

int sources_read(struct sources *sources, const struct texts *paths, struct error *err);

/* Between read.c and check.c: checks a document of ours, and writes each whole number as an integer. */
int result_check(const char *name, json_t *result, struct error *err);
