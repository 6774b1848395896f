/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks for a program beside this one, as in a build, and then where it is installed. */
#include "cli/execute.h"

#include "util/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int execute_part(const char *program, char **argv, const char *code, const char *remedy, struct error *err)
{
	char *self = realpath("/proc/self/exe", NULL), path[PATH_MAX] = "";

	if (self)
		text_format(path, sizeof path, "%.*s/%s", (int)(strrchr(self, '/') - self), self, program);
	free(self);
	execv(path, argv);
	execv(text_format(path, sizeof path, RDMAMETER_PLUGIN_DIR "/%s", program), argv);
	return fail(err, code, remedy, "cannot run %s: %m", path);
}
