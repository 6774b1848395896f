/* SPDX-License-Identifier: BSD-2-Clause */
/* File names that differ for each host, process or rank. */
#include "lib/file_pattern.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *launcher_rank(void)
{
	static const char *const launchers[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK",	 "PMI_RANK",
						 "PALS_RANKID",		 "SLURM_PROCID", NULL };

	for (const char *const *name = launchers; *name; name++)
		if (getenv(*name))
			return getenv(*name);
	return NULL;
}

void pattern_expand(char *path, size_t room, const char *pattern)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof host - 1);
	for (*path = '\0'; *pattern; pattern++) {
		int escape = *pattern == '%' && pattern[1] && strchr("hpr%", pattern[1]) ? *++pattern : 0;
		size_t used = strlen(path);

		if (escape == 'p')
			snprintf(path + used, room - used, "%d", getpid());
		else if (escape == 'h')
			snprintf(path + used, room - used, "%s", host);
		else if (escape == 'r')
			snprintf(path + used, room - used, "%s", launcher_rank() ?: "0");
		else
			snprintf(path + used, room - used, "%c", *pattern);
	}
}
