/* SPDX-License-Identifier: BSD-2-Clause */
/* For sites without Prometheus: a line in the log when a peer goes bad, and when it recovers. */
#pragma once

#include "watch/agent.h"

/* For the main thread. */
void health_log_changes(struct agent *agent);
