/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace's timeline. */
#pragma once

#include "cli/trace/recording.h"
#include "report/job/timelines.h"

#include <stdio.h>

/* Writes the ring of a recording as Trace Event JSON, for file_save(). */
int timeline_write(FILE *out, const void *content);

/* How many events timeline_write() writes. */
uint64_t timeline_kept(const struct recording *recording);
