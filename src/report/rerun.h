/* SPDX-License-Identifier: BSD-2-Clause */
/* The command that measures a result again. */
#pragma once

#include "report/label.h"

/* The arguments that say what @result measured: all but those for its output, thresholds and repeats. */
struct label rerun_arguments(const json_t *result);

/*
 * Advice that ends with a command for a shell, which saves again.json. It has @repeats, or as many as before
 * if that is 0. A result with no command line is known by @row, which may be NULL.
 */
struct label rerun_advice(const json_t *result, const json_t *row, size_t repeats);
