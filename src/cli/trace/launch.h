/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a command with the tracer preloaded. */
#pragma once

#include "cli/trace/recording.h"

#include <signal.h>

enum { EXIT_TRACE_FAILED = 125, EXIT_CANNOT_RUN, EXIT_NOT_FOUND, EXIT_SIGNALLED };

/* It asks for a report. Programs ignore it, so it may be sent to a whole job; and mpirun passes it on. */
#define REPORT_SIGNAL SIGURG

struct trace_launch {
	char **words;
	int shm_fd;
	bool wait_all; /* for the command's descendants too */
	uint64_t period_ns;
	/* Called that often, with 0; and with REPORT_SIGNAL or SIGCONT when we get one. */
	void (*look)(void *context, int signal);
	void *context;
};

/* Runs the command until it ends. Sets the status also on failure. */
int trace_launch(const struct trace_launch *launch, struct recording *recording, struct error *err);
