/* SPDX-License-Identifier: BSD-2-Clause */
/* A result as text for a person. Everything here reads only the document. */
#pragma once

#include "util/error.h"
#include "util/quantity.h"

#include <stdio.h>

/* How one command's rows are shown. All three are optional. */
struct view {
	void (*heading)(FILE *out, const json_t *result);
	void (*row)(FILE *out, const json_t *result, const json_t *row); /* as soon as it is measured */
	void (*closing)(FILE *out, const json_t *result);
};

extern const struct view latency_view, bandwidth_view, survey_view, clock_view;

/* The view's closing, and then the repeats and how the thresholds fared, of which the view knows nothing. */
void text_closing(FILE *out, const json_t *result, const struct view *view);

/* The centre and the spread of each row that was repeated. */
void text_repeats(FILE *out, const json_t *result);

/* The first line: who was measured over what, and whether that is RDMA at all. */
void text_ends(FILE *out, const json_t *result);

/* "write 64 KiB" in two columns, as every table's rows begin. */
void text_row_name(FILE *out, const json_t *row);

/* Ends a table's line, with the row's status and reason unless it is ok. */
void text_row_end(FILE *out, const json_t *row);

/* The settings that every measured row has in common: as a new object or NULL, and printed. */
json_t *settings_in_common(const json_t *result);
void text_common_settings(FILE *out, const json_t *result);

/* The distribution of a row's latency_ns, as bars. */
void text_histogram(FILE *out, const json_t *latency);

/* An error or a warning of @result, which may be NULL. @kind is "error" or "warning". */
void text_problem(FILE *out, const char *kind, const json_t *problem);

/* A printable copy of the string at @key, for a printf argument. */
struct label {
	char text[1024];
};

struct label label_at(const json_t *object, const char *key);

/* The number at @key as @show gives it, or "-" if it was not measured. */
struct shown show_at(const json_t *object, const char *key, struct shown (*show)(double));
