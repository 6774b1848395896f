/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of the command trace. */
#pragma once

#include "lib/trace_counts.h"
#include "util/error.h"

#include <stdio.h>

enum { EXIT_TRACE_FAILED = 125, EXIT_CANNOT_RUN, EXIT_NOT_FOUND, EXIT_SIGNALLED };

/* What a traced command left behind. */
struct recording {
	const struct stats_shm *shm;
	const struct trace_head *head;
	double tick_ns;
	uint64_t began_ticks, ended_ticks;
	int status; /* to exit with */
	int signal; /* that ended it, or 0 */
};

/* Runs @words, with the shared memory that is in @stats_shm_fd, until it ends. Sets the status also on
 * failure. */
int trace_launch(char **words, int stats_shm_fd, struct recording *recording, struct error *err);

/* Adds the rows and the advice to @result. */
int trace_collect(const struct recording *recording, json_t *result, struct error *err);
void trace_advise(const struct recording *recording, const struct trace_counts *sum, json_t *result);

/* The counts in a thread's stats, or NULL. */
static inline const struct trace_counts *counts_in(const struct thread_stats *thread_stats)
{
	return thread_stats->extra ? at_place(thread_stats, thread_stats->extra) : NULL;
}

extern const char *const data_call_names[DATA_CALLS], *const completion_names[DONE_KINDS];

/* The name of a completion status, as in the enum but in lower case. */
const char *status_name(unsigned status);

#define TIMELINE_OPENING "{\"displayTimeUnit\""

/* Writes the ring of a recording as Trace Event JSON, for file_save(). */
int timeline_write(FILE *out, const void *content);

/* How many events timeline_write() writes. */
uint64_t timeline_kept(const struct recording *recording);
