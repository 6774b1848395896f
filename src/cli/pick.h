/* SPDX-License-Identifier: BSD-2-Clause */
/* Lets a command offer only those options of a shared table that it honours. */
#pragma once

#include "config/option.h"

struct picked {
	struct option_row table[12];
};

/* @names has spaces between them. */
struct picked options_pick(const struct option_row *table, const char *names);
