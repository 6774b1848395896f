/* SPDX-License-Identifier: BSD-2-Clause */
/* The output formats, their options, and the choice among them. */
#pragma once

#include "report/format.h"

enum { MOST_FORMATS = 16 };

enum format_use { FOR_RUN, FOR_REPORT, FOR_COMPARE };

/* Ends with NULL. The first is the default. */
extern const struct format *const formats[MOST_FORMATS];
extern const struct format plain_format, json_format;

/* What the options asked for, in the order of formats[]. */
struct format_choice {
	bool printed[MOST_FORMATS];
	const char *paths[MOST_FORMATS];
};

/* Writes an option for each format of that @use, whose base starts with a format_choice. Returns how many. */
size_t format_options(struct option_row options[static MOST_FORMATS], enum format_use use);

/* The format for standard output; or NULL, with code "usage", if several were asked for. */
const struct format *format_choose(const struct format_choice *choice, struct error *err);
