/* SPDX-License-Identifier: BSD-2-Clause */
/* Ends the process when it cannot even report a failure in the usual way. */
#pragma once

#include <stdlib.h>

_Noreturn void fatal(const char *why);

/* Returns @memory, unless it is NULL. For the few bytes that a result, or the report of a failure, needs. */
void *memory_or_exit(void *memory);

/* A zeroed array with an item to spare, or the end of the process. */
#define new_array(count, type) ((type *)memory_or_exit(calloc((count) + 1, sizeof(type))))

/* Names a half-written file, or none, that fatal() is to remove. */
void fatal_removes(const char *path);
