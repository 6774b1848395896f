/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts what location has found into a result. */
#pragma once

#include "fabric/locate.h"

/* Adds "topology" and the page's "fabric", and names the ends that did not join as not judged. */
void fabric_to_result(json_t *result, const struct fabric *fabric);

/*
 * Adds a finding for each fault: slow_cable, slow_switch, or a host's slow or unreachable. A fault that is
 * not confirmed is not judged. @measured ends each message's figures: "write of 64 KiB", or "probes".
 */
void location_to_result(json_t *result, const struct evidence *evidence, const struct location *location,
			const char *measured);
