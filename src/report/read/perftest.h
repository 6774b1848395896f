/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads what perftest 6.06 to 6.29 and our compatible commands save. */
#pragma once

#include "util/error.h"

/* Returns a document as result_parse() does. @name is only for messages. */
json_t *perftest_read_json(const char *name, const json_t *file, struct error *err);

/* An --out_json file that is not JSON, as all of 6.06's are not. */
json_t *perftest_read_loose(const char *name, const char *text, struct error *err);

/* For the reader of tables. */

/*
 * Adds a row to @result. @info and @values have the keys of an --out_json file's test_info and results.
 * Returns NULL, or why they make no row.
 */
const char *perftest_add_row(json_t *result, const json_t *info, const json_t *values);

/* Numbers the repeats. Returns @result, or frees it if @err is held. */
json_t *perftest_finish(json_t *result, const struct error *err);

/* A number if all of @text is one, and otherwise a string. */
json_t *perftest_value(const char *text);

/* Copies the first line of @text, cut to fit, and returns where the next begins. */
const char *perftest_next_line(const char *text, char *line, size_t room);
