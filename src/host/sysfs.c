/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads sysfs. */
#include "host/sysfs.h"

#include <glob.h>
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

bool sysfs_link(const char *path, char *name, size_t room)
{
	char target[PATH_MAX] = "";
	ssize_t length = readlink(SYSFS_PATH("%s", path), target, sizeof target - 1);

	text_copy(name, room, basename(target));
	return length > 0;
}

void sysfs_each(const char *pattern, void (*visit)(const char *name, void *context), void *context)
{
	glob_t found;

	if (glob(SYSFS_PATH("%s", pattern), 0, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		visit(basename(found.gl_pathv[i]), context);
	globfree(&found);
}

bool sysfs_first(const char *pattern, char *name, size_t room)
{
	glob_t found = { 0 };
	bool matches = glob(SYSFS_PATH("%s", pattern), 0, NULL, &found) == 0;

	text_copy(name, room, matches ? basename(found.gl_pathv[0]) : "");
	globfree(&found);
	return matches;
}
