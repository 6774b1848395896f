/* SPDX-License-Identifier: BSD-2-Clause */
/* Warnings, which never go to standard output, where scripts look for figures. */
#include "compat/perftest/warn.h"

#include <stdarg.h>
#include <stdio.h>

void output_warn(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("rdmameter: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
}
