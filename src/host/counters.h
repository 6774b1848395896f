/* SPDX-License-Identifier: BSD-2-Clause */
/* What a port and this process have counted: read before a run and after it, to see what it changed. */
#pragma once

#include "host/port.h"

/*
 * A new object: "counters" has, by name, the port's standard and hardware counters and its
 * interface's pause counters, summed over @ports; "user_seconds" and "system_seconds" are the process's.
 */
json_t *counters_read(const struct port *const *ports, size_t count);

/* A new object of the same form with the changes. Counters that stood still are left out. */
json_t *counters_change(const json_t *before, const json_t *after);
