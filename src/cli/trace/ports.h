/* SPDX-License-Identifier: BSD-2-Clause */
/* The counters of this host's ports, over a trace. */
#pragma once

#include "cli/trace/recording.h"

/* Reads those of each active port. Which of them the command will use is not known until it has. */
json_t *ports_read(void);

/* Gives each port of @before an adapter row in @rows, an object by qp_port_name(), with what has risen since.
 */
void ports_add_rises(json_t *rows, const json_t *before);

/* Warns of what the counters of an adapter @row say. */
void ports_warn(const struct recording *recording, const json_t *row, json_t *result);
