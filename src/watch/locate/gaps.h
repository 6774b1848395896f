/* SPDX-License-Identifier: BSD-2-Clause */
/* What the agents' data cannot speak for. */
#pragma once

#include "watch/locate/query.h"

/* Names, as not judged, the agents that are stale, missing or silent, and the ports that they cannot probe.
 */
void gaps_to_result(json_t *result, struct prometheus *server);
