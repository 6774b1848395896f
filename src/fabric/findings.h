/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts what location has found into a result. */
#pragma once

#include "fabric/describe.h"
#include "fabric/locate.h"

/*
 * Adds a finding for each fault: slow_cable, slow_switch, or a host's slow or unreachable. One that is not
 * confirmed is not judged. @measured ends each message: "write of 64 KiB", or "probes".
 */
void location_to_result(json_t *result, const struct evidence *evidence, const struct location *location,
			const char *measured);

/* Adds a finding for a pair whose links are bad, while all that they cross is good with others. */
void pair_to_result(json_t *result, const struct evidence *evidence, const struct measured_link *link,
		    const char *measured);
