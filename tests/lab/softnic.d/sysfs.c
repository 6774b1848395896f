/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the made-up sysfs tree. */
#include "softnic.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool read_line(char *text, size_t room, const char *format, va_list arguments)
{
	char path[PATH_MAX];

	vsnprintf(path, sizeof path, format, arguments);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	ssize_t bytes = read(fd, text, room - 1);

	close(fd);
	if (bytes <= 0)
		return false;
	text[bytes] = '\0';
	text[strcspn(text, "\n")] = '\0';
	return true;
}

bool sysfs_text(char *text, size_t room, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	bool found = read_line(text, room, format, arguments);

	va_end(arguments);
	return found;
}

uint32_t sysfs_number(uint32_t otherwise, const char *format, ...)
{
	char text[32];
	va_list arguments;

	va_start(arguments, format);
	bool found = read_line(text, sizeof text, format, arguments);

	va_end(arguments);
	return found ? strtoul(text, NULL, 0) : otherwise;
}
