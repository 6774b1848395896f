/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a command's result goes: standard output in one of the formats, and perhaps a file. */
#pragma once

#include "cli/command.h"
#include "report/file.h"
#include "report/formats.h"

struct output {
	struct format_choice choice; /* first, as format_options() requires */
	bool verbose, histogram;
	const char *pattern;
	struct texts expect; /* a command that chooses a device sets settings.judged if there are any */

	FILE *stream; /* standard output, unless the command sets another after output_open() */
	const struct format *format;
	const struct view *view;
	json_t *result;
	struct saved_file file;
	bool started;		    /* a row has been shown */
	uint64_t unshown_intervals; /* standard output had no room for them */

	/* FILE.partial */
	bool partial_tried, partial_saved, partial_failed;
	uint64_t opened_ns, saving_ns;
};

extern struct option_row output_options[];
extern const struct option_row expect_options[], histogram_options[];

/* Checks the options, and starts output->result. Nothing has been measured if it fails. */
int output_open(struct output *output, const struct view *view, char **argv, struct error *err);

/* Shows a row that is in the result. It never waits for the reader, and fails if there is none any more. */
int output_row(struct output *output, const json_t *row, struct error *err);

/* Whether there is a FILE.partial to keep. */
bool output_has_checkpoints(const struct output *output);

/*
 * Saves the result so far as FILE.partial, with the row that is still @running, or NULL. It skips a save
 * while saving has taken more than its share of the time. output_close() removes the file.
 */
void output_checkpoint(struct output *output, json_t *running);

/* Records @err, applies --expect, ends the output, saves and frees the result. Returns the exit status. */
int output_close(struct output *output, struct error *err);

/* The exit status that the findings and the not_judged of a result or a comparison call for. */
int output_verdict(const json_t *document);
