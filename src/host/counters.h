/* SPDX-License-Identifier: BSD-2-Clause */
/* What a port has counted: read before a run and after it, to see what the run changed. */
#pragma once

#include "host/port.h"
#include "result/usage.h"

/* The port's standard and hardware counters, and its interface's pause counters, by name. */
json_t *counters_read(const struct port *port);

/* Reads them again, and adds to @rises those that have risen since @before. */
void counters_add_rises(json_t *rises, const struct port *port, json_t *before);
