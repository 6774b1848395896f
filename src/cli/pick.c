/* SPDX-License-Identifier: BSD-2-Clause */
/* A part of a table of options. */
#include "cli/pick.h"

#include <stdio.h>
#include <string.h>

struct picked options_pick(const struct option_row *table, const char *names)
{
	struct picked picked = { 0 };
	char name[32];
	int length;

	for (size_t i = 0; i + 1 < ARRAY_SIZE(picked.table) && sscanf(names, "%31s%n", name, &length) == 1;
	     i++) {
		picked.table[i] = *option_find(table, name);
		names += length;
	}
	return picked;
}
