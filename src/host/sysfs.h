/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads sysfs, from $SYSFS_PATH if that is set, as libibverbs does. Paths are relative to it. */
#pragma once

#include "util/text.h"

#include <glob.h>

/* The first line of any file. Returns false, leaving "", if it cannot be read. */
bool file_line(const char *path, char *text, size_t room);

/* The number on that line, or @otherwise. */
long long file_number(const char *path, long long otherwise);

const char *sysfs_root(void);
#define SYSFS_PATH(...) FORMAT("%s/%s", sysfs_root(), FORMAT(__VA_ARGS__))

/* The same for a file in sysfs, whose path is given as for printf(). */
#define sysfs_text(text, room, ...) file_line(SYSFS_PATH(__VA_ARGS__), text, room)
#define sysfs_number(otherwise, ...) file_number(SYSFS_PATH(__VA_ARGS__), otherwise)

/* The last part of what a symbolic link points to, or "" if there is none. */
void sysfs_link(const char *path, char *name, size_t room);

/* The last part of the first path that matches the shell @pattern. Returns false if none does. */
bool sysfs_first(const char *pattern, char *name, size_t room);

struct sysfs_match {
	const char *name; /* the last part of the path */
	glob_t found;
	size_t next;
};

struct sysfs_match sysfs_glob(const char *pattern);
bool sysfs_next(struct sysfs_match *match);
void sysfs_match_free(struct sysfs_match *match);

/* Each path that matches the shell @pattern, which may have braces. The loop may be left early. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define for_each_in_sysfs(match, pattern)                                                                    \
	for (struct sysfs_match match __attribute__((cleanup(sysfs_match_free))) = sysfs_glob(pattern);      \
	     sysfs_next(&match);)
// NOLINTEND(bugprone-macro-parentheses)
