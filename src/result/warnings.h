/* SPDX-License-Identifier: BSD-2-Clause */
/* Says in plain words why a latency or bandwidth is what it is. */
#pragma once

#include "result/stats.h"

/* Adds the share of the line rate to @row, and to @result the warnings that it and its ends' usage call for.
 */
void warnings_add(json_t *result, const json_t *ends, json_t *row, const struct run_stats *near,
		  const struct run_stats *far);

/* Warns of the @counters that rose while a traced program used the port that is @named. */
void warnings_of_port(json_t *result, json_t *counters, const char *named);
