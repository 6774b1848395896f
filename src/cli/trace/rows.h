/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace's rows. */
#pragma once

#include "cli/trace/recording.h"

/* Adds the rows and the advice to @result. */
void trace_collect(const struct recording *recording, json_t *result);
