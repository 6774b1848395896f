/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads sysfs, from $SYSFS_PATH if that is set, as libibverbs does. Paths are relative to it. */
#pragma once

#include "util/text.h"

/* The first line of any file. Returns false, leaving "", if it cannot be read. */
bool file_line(const char *path, char *text, size_t room);

/* The number on that line, or @otherwise. */
long long file_number(const char *path, long long otherwise);

const char *sysfs_root(void);
#define SYSFS_PATH(...) FORMAT("%s/%s", sysfs_root(), FORMAT(__VA_ARGS__))

/* The same for a file in sysfs, whose path is given as for printf(). */
#define sysfs_text(text, room, ...) file_line(SYSFS_PATH(__VA_ARGS__), text, room)
#define sysfs_number(otherwise, ...) file_number(SYSFS_PATH(__VA_ARGS__), otherwise)

/* The last part of what a symbolic link points to. Returns false, leaving "", if there is none. */
bool sysfs_link(const char *path, char *name, size_t room);

/* The last part of the first path that matches the shell @pattern. Returns false if none does. */
bool sysfs_first(const char *pattern, char *name, size_t room);

/* Calls @visit with the last part of each path that matches. */
void sysfs_each(const char *pattern, void (*visit)(const char *name, void *context), void *context);
