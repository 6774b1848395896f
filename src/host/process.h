/* SPDX-License-Identifier: BSD-2-Clause */
/* This process, and its children. */
#pragma once

#include "util/error.h"
#include "util/fatal.h"

#include <stdio.h>
#include <sys/types.h>

/*
 * Each program's first call. After it a write that fails is an error and never a signal, building JSON
 * cannot fail, and the status is 0 only if all of standard output was written.
 */
void process_begin(void);

/* What this process has in memory now, with shared and huge pages. 0 if that cannot be read. */
uint64_t process_resident_bytes(void);

/* Sets the most that it may have. Building or parsing JSON past that makes the process leave. */
void process_limit_memory(uint64_t bytes);

/* How far it is from that limit: 0 if past it, UNSET if there is none. */
uint64_t process_memory_left(void);

/* Flushes @out, and fails with code "output" if anything that was printed to it is lost. */
int stream_flush(FILE *out, struct error *err);

/* fork(), but the child is killed when this process ends. */
pid_t child_fork(void);

/* Gives @child a moment to end by itself if @patient, then kills it. Never waits long. Takes 0. */
void child_reap(pid_t child, bool patient);
