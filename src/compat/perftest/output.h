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

struct perftest_output {
	const struct options *options;
	const struct perftest_params *params;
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
int perftest_output_open(struct perftest_output *output, const struct options *options,
			 const struct perftest_params *params, const struct extras *extras,
			 struct error *err);

/* In the order in which they come. */
void output_notices(const struct perftest_output *output, const struct port *port);
void output_waiting(const struct perftest_output *output);
void output_heading(struct perftest_output *output, const struct test_side *side);
void perftest_output_row(struct perftest_output *output, const struct test_side *side,
			 const struct round *round);
void output_stopped(const struct perftest_output *output, bool here);
void output_closing(const struct perftest_output *output);

/* Writes the file, with @err if that is held, and releases the sheet. Fails with its verdict, if any. */
int perftest_output_close(struct perftest_output *output, struct error *err);

/* To standard error. */
PRINTF(1, 2) void output_warn(const char *format, ...);

/* Between output.c and its parts. */
void banner_print(struct perftest_output *output, const struct test_side *side);
void output_save(struct perftest_output *output, const struct error *failure);

/* --output leaves only the figures. */
static inline bool output_is_full(const struct perftest_output *output)
{
	return output->options->output == OUTPUT_FULL;
}
