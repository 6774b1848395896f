/* SPDX-License-Identifier: BSD-2-Clause */
/* The agent's state in Prometheus's text format. */
#pragma once

#include "watch/agent.h"

/* Holds the lock only to copy the state. */
void metrics_print(FILE *out, struct agent *agent);
