/* SPDX-License-Identifier: BSD-2-Clause */
/* What an output format is. format_list.h lists them all. */
#pragma once

#include "report/read/sources.h"
#include "report/text.h"

/* A run that is being printed, as it goes or from a file. */
struct live_run {
	FILE *out;
	const json_t *result;
	const struct view *view;
	bool histograms;
	bool started;	  /* a row has been printed */
	const char *file; /* its name, if it is one of several */
};

/* What report or compare has read. */
struct saved_runs {
	struct sources sources;
	const json_t *comparison; /* of the two sources, or NULL */
	bool histograms;
	bool judged; /* by thresholds of this command line */
};

/* A command offers the formats that have a function for it. */
struct format {
	const char *name, *help; /* of its option */
	const char *opening;	 /* if set, the option names a FILE, and this is how that begins */

	/* The measuring commands. */
	void (*row)(const struct live_run *run, const json_t *row);
	void (*end)(const struct live_run *run);

	/* Each returns 0 or -1. */
	int (*report)(FILE *out, const struct saved_runs *runs);
	int (*compare)(FILE *out, const struct saved_runs *runs);
};

/* Gives @print a saved @row as its run did: each of its intervals, and then the row. */
void replay_row(struct live_run *run, const json_t *row,
		void (*print)(const struct live_run *run, const json_t *row));
