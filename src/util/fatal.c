/* SPDX-License-Identifier: BSD-2-Clause */
/* Ends the process when it cannot even report a failure in the usual way. */
#include "util/fatal.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *_Atomic unfinished;

void fatal_removes(const char *path)
{
	unfinished = path;
}

void fatal(const char *why)
{
	const char *path = unfinished;

	if (path)
		unlink(path);
	fprintf(stderr, "rdmameter: error: %s\n", why);
	_exit(EXIT_FAILURE);
}

void *memory_or_exit(void *memory)
{
	if (!memory)
		fatal("out of memory");
	return memory;
}
