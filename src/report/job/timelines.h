/* SPDX-License-Identifier: BSD-2-Clause */
/* Merges the timelines of a job's ranks into one for Perfetto. */
#pragma once

#include "util/error.h"

#define TIMELINE_OPENING "{\"displayTimeUnit\""

/* Each of @paths is a timeline, or a trace's result that names one. Saves them as @pattern, given to @option.
 */
int timelines_merge(const char *const *paths, size_t count, const char *option, const char *pattern,
		    struct error *err);
