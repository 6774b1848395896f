/* SPDX-License-Identifier: BSD-2-Clause */
/* What a compatible command prints and saves, in perftest's layouts. */
#pragma once

#include "compat/perftest/banner.h"
#include "compat/perftest/figures.h"
#include "compat/perftest/save.h"
#include "compat/perftest/warn.h"

enum { MAX_COUNTERS = 64 };

struct perftest_counter {
	char name[96];
	long long value;
};

struct perftest_output {
	const struct options *options;
	const struct perftest_params *params;

	struct perftest_json json;
	unsigned counter_count;
	struct perftest_counter counters[MAX_COUNTERS];
	struct error verdict; /* a limit that a row missed, or a file that could not be written */
};

/* Checks that the file can be written. */
int perftest_output_open(struct perftest_output *output, const struct options *options,
			 const struct perftest_params *params, struct error *err);

/* In the order in which they come. */
void output_notices(const struct perftest_output *output, const struct port *port);
void output_waiting(const struct perftest_output *output);
void output_heading(struct perftest_output *output, const struct test_side *side);
void perftest_output_row(struct perftest_output *output, const struct test_side *side,
			 const struct round *round);
void output_stopped(const struct perftest_output *output, bool here);
void output_closing(const struct perftest_output *output);

/* Flushes standard output and writes the file for the last time, so that the verdict is final. */
void output_finish(struct perftest_output *output);

/* Writes the file, with @err if that is held, and releases @output. Fails with its verdict, if any. */
int perftest_output_close(struct perftest_output *output, struct error *err);
