/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands a command over to a program of its own, whose libraries would slow the start of every other. */
#pragma once

#include "util/error.h"

/* Returns only if @program cannot be run, failing with @code and @remedy. */
int execute_part(const char *program, char **argv, const char *code, const char *remedy, struct error *err);
