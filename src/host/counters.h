/* SPDX-License-Identifier: BSD-2-Clause */
/* What a port has counted: read before a run and after it, to see what the run changed. */
#pragma once

#include "host/port.h"
#include "result/usage.h"

/* The port's standard and hardware counters, and its interface's pause counters. */
void counters_read(struct counters *counters, const struct port *port);

/* Reads them again, and leaves in @counters only those that rose, with how much. */
void counters_read_change(struct counters *counters, const struct port *port);
