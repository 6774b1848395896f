/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads sysfs. */
#include "host/sysfs.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *sysfs_root(void)
{
	return getenv("SYSFS_PATH") ?: "/sys";
}

bool file_line(const char *path, char *text, size_t room)
{
	FILE *file = fopen(path, "re");
	bool read = file && fgets(text, (int)room, file);

	if (file)
		fclose(file);
	text[read ? strcspn(text, "\n") : 0] = '\0';
	return read;
}

long long file_number(const char *path, long long otherwise)
{
	char text[32], *end;

	file_line(path, text, sizeof text);
	long long number = strtoll(text, &end, 0);

	return end == text ? otherwise : number;
}

void sysfs_link(const char *path, char *name, size_t room)
{
	char target[PATH_MAX] = "";
	bool read = readlink(SYSFS_PATH("%s", path), target, sizeof target - 1) > 0;

	text_copy(name, room, read ? basename(target) : "");
}

struct sysfs_match sysfs_glob(const char *pattern)
{
	struct sysfs_match match = { "" };

	if (glob(SYSFS_PATH("%s", pattern), GLOB_BRACE, NULL, &match.found))
		match.next = SIZE_MAX;
	return match;
}

bool sysfs_next(struct sysfs_match *match)
{
	if (match->next >= match->found.gl_pathc)
		return false;
	match->name = basename(match->found.gl_pathv[match->next++]);
	return true;
}

void sysfs_match_free(struct sysfs_match *match)
{
	globfree(&match->found);
}

bool sysfs_first(const char *pattern, char *name, size_t room)
{
	for_each_in_sysfs(match, pattern)
		return *text_copy(name, room, match.name);
	*name = '\0';
	return false;
}
