/* SPDX-License-Identifier: BSD-2-Clause */
/* Files in /dev/shm, named so that those of a killed process can be found and removed. */
#include "host/shm.h"

#include "util/text.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Containers may share /dev/shm, and a process id means something only in its own namespace. */
static unsigned pid_namespace(void)
{
	struct stat namespace = { 0 };

	stat("/proc/self/ns/pid", &namespace);
	return (unsigned)namespace.st_ino;
}

struct shm_name shm_name(void)
{
	static _Atomic unsigned count;
	struct shm_name name;

	snprintf(name.text, sizeof name.text, "rdmameter-%x-%d-%u", pid_namespace(), (int)getpid(), count++);
	return name;
}

/* Unlike kill(), this also knows a process that has ended and has not been waited for. */
static bool has_ended(long pid)
{
	return access(FORMAT("/proc/%ld/exe", pid), F_OK) && errno == ENOENT;
}

void shm_sweep(void)
{
	unsigned namespace = pid_namespace();
	const char *pattern = FORMAT("/dev/shm/rdmameter-%x-[1-9]*-[0-9]*", namespace);
	glob_t found;

	if (!namespace || glob(pattern, GLOB_NOSORT, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (has_ended(strtol(found.gl_pathv[i] + strcspn(pattern, "["), NULL, 10)))
			unlink(found.gl_pathv[i]);
	globfree(&found);
}
