/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads sysfs, from $SYSFS_PATH if that is set, as libibverbs does. Paths are relative to it. */
#pragma once

#include "util/base.h"

/* The file's first line. Returns false, leaving "", if it cannot be read. */
PRINTF(3, 4) bool sysfs_text(char *text, size_t room, const char *path_format, ...);

PRINTF(2, 3) long long sysfs_number(long long otherwise, const char *path_format, ...);

/* The last part of what a symbolic link points to. Returns false, leaving "", if there is none. */
bool sysfs_link(const char *path, char *name, size_t room);

/* The last part of the first path that matches the shell @pattern. Returns false if none does. */
bool sysfs_first(const char *pattern, char *name, size_t room);

/* Calls @visit with the last part of each path that matches. */
void sysfs_each(const char *pattern, void (*visit)(const char *name, void *context), void *context);

/* The first line of any file, as sysfs_text() gives it. */
bool file_line(const char *path, char *text, size_t room);
