/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a command with the tracer preloaded. */
#pragma once

#include "cli/trace/recording.h"

enum { EXIT_TRACE_FAILED = 125, EXIT_CANNOT_RUN, EXIT_NOT_FOUND, EXIT_SIGNALLED };

/* Runs @words, with the shared memory in @shm_fd, until it ends. Sets the status also on failure. */
int trace_launch(char **words, int shm_fd, struct recording *recording, struct error *err);
