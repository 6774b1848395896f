/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks for what is misconfigured on this host. */
#pragma once

#include "config/settings.h"
#include "host/check.h"

enum { MAX_CHECKS = 16 * MAX_PORTS };

/* Large. Start one zeroed. */
struct checks {
	unsigned count;
	struct check items[MAX_CHECKS];
};

#define for_each_check(each, checks)                                                                         \
	for (const struct check *each = (checks)->items; each < (checks)->items + (checks)->count; each++)

/* Returns a new check. One that said nothing gives up its place to the next. */
struct check *checks_add(struct checks *checks, const char *step, const char *device, int port);

/* It takes as long as clock_check_run(). */
int checkup_run(struct checks *checks, const struct inventory *inventory, const struct settings *settings,
		bool with_verbs, struct error *err);
