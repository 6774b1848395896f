/* SPDX-License-Identifier: BSD-2-Clause */
/* Warnings from a trace's figures. */
#pragma once

#include "cli/trace/recording.h"

/* @sum is over all threads. */
void trace_advise(const struct recording *recording, const struct trace_counts *sum, json_t *result);

/* The name of a completion status, as in the enum but in lower case. */
const char *status_name(unsigned status);
const char *status_remedy(unsigned status); /* or NULL */
