/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Looks for what is misconfigured on this host. Each check is an object with a "step" and a
 * "message", perhaps the "device" and "port" that it is about, and, if it found a fault, that
 * fault's "kind" and "remedy".
 */
#pragma once

#include "config/settings.h"
#include "host/port.h"

/* Adds to the array @checks. It takes as long as clock_check_run(). */
int checkup_run(json_t *checks, const struct inventory *inventory, const struct settings *settings,
		bool with_verbs, struct error *err);

/* Where the outcome of a check goes, and what it is about. */
struct check {
	json_t *list;
	const char *step;
	const char *device; /* or NULL */
	int port;	    /* or 0 */
};

/* With a @kind it is a fault, and has a @remedy. @format may use %m. */
PRINTF(4, 5)
void check_record(struct check check, const char *kind, const char *remedy, const char *format, ...);
#define check_pass(check, ...) check_record(check, NULL, NULL, __VA_ARGS__)
