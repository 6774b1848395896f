/* SPDX-License-Identifier: BSD-2-Clause */
/* File names that differ for each host, process or rank. */
#pragma once

#include <stddef.h>

/* The rank that an MPI launcher has given this process, or NULL if none started it. */
const char *launcher_rank(void);

/* Copies @pattern to @path, cut to fit, with %h, %p, %r and %% expanded. */
void pattern_expand(char *path, size_t room, const char *pattern);
