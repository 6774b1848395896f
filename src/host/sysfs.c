/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads sysfs. */
#include "host/sysfs.h"

#include "util/text.h"

#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *root(void)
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

static bool read_text(char *text, size_t room, const char *path_format, va_list arguments)
{
	char path[PATH_MAX];
	int used = snprintf(path, sizeof path / 2, "%s/", root());

	if (used >= (int)sizeof path / 2)
		used = 0;
	vsnprintf(path + used, sizeof path - used, path_format, arguments);
	return file_line(path, text, room);
}

bool sysfs_text(char *text, size_t room, const char *path_format, ...)
{
	va_list arguments;

	va_start(arguments, path_format);
	bool read = read_text(text, room, path_format, arguments);

	va_end(arguments);
	return read;
}

long long sysfs_number(long long otherwise, const char *path_format, ...)
{
	va_list arguments;
	char text[32], *end;

	va_start(arguments, path_format);
	read_text(text, sizeof text, path_format, arguments);
	va_end(arguments);
	long long number = strtoll(text, &end, 0);

	return end == text ? otherwise : number;
}

bool sysfs_link(const char *path, char *name, size_t room)
{
	char link[PATH_MAX], target[PATH_MAX];

	snprintf(link, sizeof link, "%s/%s", root(), path);
	ssize_t length = readlink(link, target, sizeof target - 1);

	target[MAX(length, 0)] = '\0';
	text_copy(name, room, basename(target));
	return length > 0;
}

void sysfs_each(const char *pattern, void (*visit)(const char *name, void *context), void *context)
{
	char path[PATH_MAX];
	glob_t found;

	snprintf(path, sizeof path, "%s/%s", root(), pattern);
	if (glob(path, 0, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		visit(strrchr(found.gl_pathv[i], '/') + 1, context);
	globfree(&found);
}

struct first {
	char *name;
	size_t room;
};

static void keep_first(const char *name, void *context)
{
	struct first *first = context;

	if (!*first->name)
		text_copy(first->name, first->room, name);
}

bool sysfs_first(const char *pattern, char *name, size_t room)
{
	*name = '\0';
	sysfs_each(pattern, keep_first, &(struct first){ name, room });
	return *name;
}
