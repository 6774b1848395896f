/* SPDX-License-Identifier: BSD-2-Clause */
/* The client: it runs a plan with a far end, and builds the result. */
#pragma once

#include "control/dial.h"

/* Where a run has got to. */
struct progress {
	const struct flow *flow;   /* NULL between rows */
	const struct trial *trial; /* in place of a flow */
	const char *adapter;	   /* the one that a script measures alone, or NULL */
	uint64_t row, rows;	   /* from 0; a script does not know its rows, and has 0 */
	uint64_t elapsed_ns;	   /* in this row */
	double fraction;	   /* of this row, or negative if that is not known */
};

struct client;

/* It takes the place of the plan's rows, and measures with client_measure(). It needs settings.all_rails. */
struct client_script {
	int (*run)(void *context, struct client *client, struct error *err); /* all the rails are open */
	void (*mark_row)(void *context, json_t *row); /* before it is saved or shown; it marks the last */
	void *context;
};

/* How the caller follows a run. Each is called on the calling thread. */
struct observer {
	/* The row is already in the result, unless it is an interval's. A failure ends the run. */
	int (*row)(void *context, const json_t *row, struct error *err);
	void (*progress)(void *context, const struct progress *progress); /* optional */
	bool wants_frequent_progress;
	void *context;
	/* Optional: the result has grown. @running is the row in progress as far as it has got, or NULL. */
	void (*checkpoint)(void *context, json_t *running);
	const struct client_script *script; /* optional */
	bool wants_serials;		    /* of both ends' adapters, which are slow to read */
};

/*
 * Adds the ends, rows and warnings to @result. Sets *@must_exit if a thread is stuck in a device,
 * in which case the process must leave by _exit().
 */
int client_run(const struct plan *plan, const struct destination *destination,
	       const struct observer *observer, json_t *result, bool *must_exit, struct error *err);

/* For a script: opens only @pairs, and measures the first flow of @plan on them. */
int client_measure(struct client *client, const struct plan *plan, const struct rail_pair *pairs,
		   unsigned count, struct error *err);

struct session *client_session(const struct client *client);
