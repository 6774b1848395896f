/* SPDX-License-Identifier: BSD-2-Clause */
/* What a compatible command prints and saves, in perftest's layouts. */
#pragma once

#include "compat/perftest/figures.h"
#include "compat/perftest/rules.h"
#include "engine/test.h"
#include "report/file.h"

#define RULE "---------------------------------------------------------------------------------------\n"

enum { MAX_COUNTERS = 64 };

struct counter {
	char name[96];
	long long value;
};

struct sheet {
	const struct options *options;
	const struct terms *terms;
	const struct extras *extras;

	struct saved_file file;
	json_t *info;	 /* the banner's facts */
	json_t *rows;	 /* for the file: objects whose values are numbers, as text */
	json_t *details; /* what perftest's file has no key for */

	unsigned counter_count;
	struct counter counters[MAX_COUNTERS];
	struct error verdict; /* a limit that a row missed, or a file that could not be written */
};

/* Checks that the file can be written. */
int sheet_open(struct sheet *sheet, const struct options *options, const struct terms *terms,
	       const struct extras *extras, struct error *err);

/* In the order in which they come. */
void sheet_notices(const struct sheet *sheet, const struct port *port);
void sheet_waiting(const struct sheet *sheet);
void sheet_heading(struct sheet *sheet, const struct end *end);
void sheet_row(struct sheet *sheet, const struct end *end, const struct round *round);
void sheet_stopped(const struct sheet *sheet, bool here);
void sheet_closing(const struct sheet *sheet);

/* Writes the file, with @err if that is held, and releases the sheet. Fails with its verdict, if any. */
int sheet_close(struct sheet *sheet, struct error *err);

/* To standard error. */
PRINTF(1, 2) void sheet_warn(const char *format, ...);

/* Between sheet.c and its parts. */
void banner_print(struct sheet *sheet, const struct end *end);
void sheet_save(struct sheet *sheet, const struct error *failure);

/* --output leaves only the figures. */
static inline bool sheet_is_full(const struct sheet *sheet)
{
	return sheet->options->output == OUTPUT_FULL;
}
