/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a result: ours, or perftest's, which becomes a document like ours. */
#pragma once

#include "config/option.h"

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
const char *result_name(const char *path);

enum { SOURCES_MAX = 4096 };

/* Two arrays in step. They are the caller's to free, even after a failure. */
struct sources {
	json_t *names, *results;
};

/* A folder stands for the files in it. */
int sources_read(struct sources *sources, const struct texts *paths, struct error *err);

/* A folder is one result, with the rows of all its files. Each that is no matrix gets its result's "path". */
int sources_read_merged(struct sources *sources, const struct texts *paths, struct error *err);

const char *source_name(const struct sources *sources, size_t index);
void sources_free(struct sources *sources);

/* Between read.c and jsonl.c: whether @text begins with a row, and the document that its rows make. */
bool jsonl_starts(const char *text);
json_t *jsonl_read(const char *name, const char *text, struct error *err);

/* Between read.c and check.c: checks a document of ours, and writes each whole number as an integer. */
int result_check(const char *name, json_t *result, struct error *err);
