/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks for what is misconfigured on this host. */
#pragma once

#include "config/settings.h"
#include "host/check.h"

enum { MAX_CHECKS = 8 * MAX_PORTS };

/* Large. Start one zeroed. */
struct checks {
	unsigned count;
	struct check items[MAX_CHECKS];
};

/* It takes as long as clock_check_run(). */
int checkup_run(struct checks *checks, const struct inventory *inventory, const struct settings *settings,
		bool with_verbs, struct error *err);
