/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checks every delivered byte. Each message has a pattern of its own and a slot of its own. Sends
 * are checked as they arrive, and reads and atomics as they complete. Nothing announces a write, so
 * a stream of them stops before it would reuse a slot, and asks the target to check what it has.
 */
#pragma once

#include "loop/worker.h"

/* Sets the worker's hooks, and gives its target what reads will fetch. */
int verify_start(struct worker *worker);

/* worker->loops->stream(), in rounds that the target checks if the configuration needs that. */
int verify_stream(struct worker *worker);
