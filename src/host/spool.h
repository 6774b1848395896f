/* SPDX-License-Identifier: BSD-2-Clause */
/* Standard output that never blocks, so that a reader who pauses cannot stop a run. */
#pragma once

#include "util/error.h"

#include <stdio.h>

/*
 * Returns a stream to standard output that keeps in memory what its reader is not ready for. It is for one
 * thread. Some of libfabric's providers print to stdout, from any thread, so that is stderr from now on.
 */
FILE *spool_start(void);

/* That stream, or stdout if there is none. */
FILE *spool_stream(void);

/* Writes what the reader will take now. Returns how many bytes are still waiting. */
size_t spool_drain(void);

/* Whether so much is waiting that output without an end, such as intervals, should be left out. */
bool spool_is_full(void);

/*
 * Waits until all is written, or a new SIGINT or SIGTERM comes, and puts the plain stdout back. Fails with
 * code "output" if anything is lost. It must come before the process leaves. Safe without spool_start().
 */
int spool_finish(struct error *err);
