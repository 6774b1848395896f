/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The result document. Typed results go into it in the form that docs/result.schema.json gives, so that
 * one just measured and one read from a file are rendered by the same code.
 */
#pragma once

#include "result/fields.h"
#include "result/latency.h"
#include "util/error.h"

enum { RESULT_SCHEMA = 1 };

/* How every document and message is written: enough digits for any figure, and no binary noise. */
#define RESULT_JSON_FLAGS JSON_REAL_PRECISION(15)

/* A document with no ends and no rows. @argv ends with NULL. */
json_t *result_new(const char *command, char *const *argv);

/* Adds a warning, unless one with that code and message is there already. */
void result_warn(json_t *result, const struct error *warning);

/* The same, from a code, a remedy and a format, as for error_set(). */
#define result_warn_of(result, ...)                                                                          \
	do {                                                                                                 \
		struct error new_warning = { 0 };                                                            \
		error_set(&new_warning, __VA_ARGS__);                                                        \
		result_warn(result, &new_warning);                                                           \
	} while (0)

/*
 * Adds to the document's not_judged: something that was asked for and could not be judged. Its remedy
 * says what would settle it. With no finding, any such entry makes the exit status 4.
 */
void result_not_judged(json_t *result, const struct error *what);

/* Adds a finding whose kind is the code of @what, with the keys of @details, which it takes over. */
void result_add_finding(json_t *result, const struct error *what, json_t *details);

/* Fails if every row is unsupported. */
int result_check_something_ran(const json_t *result, struct error *err);

/* A row with status "ok" and no figures yet. It takes over @params. */
json_t *row_new(const char *test, json_t *params, uint64_t repeat);

/* Gives @row the status that @why calls for (unsupported, interrupted or failed), and the reason. */
void row_set_error(json_t *row, const struct error *why);

bool row_has_status(const json_t *row, const char *status);

/* Adds the keys of an object that is given as for json_pack(), and returns @object. */
json_t *object_add(json_t *object, const char *format, ...);

/* The number at @key in @object, or 0 if there is none. */
double number_at(const json_t *object, const char *key);

/* A copy of an object with only its numbers, flags and printable text, and objects of those. */
json_t *facts_from_peer(json_t *json);

/* The clock object of an end. */
json_t *clock_to_json(const struct rdmm_clock *clock);
