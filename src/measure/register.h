/* SPDX-License-Identifier: BSD-2-Clause */
/* Times registering and deregistering one buffer, again and again. */
#pragma once

#include "engine/node.h"

/* The caller sets all above @stopping, and zeroes the rest. */
struct registration {
	struct node *node;
	uint64_t size_bytes;
	enum memory_kind memory;
	bool untouched, on_demand;
	struct amount work; /* it ends at whichever comes first */

	_Atomic bool stopping;
	_Atomic uint64_t progress;
	/* New latency_ns objects, also after a failure; NULL if nothing was timed. */
	json_t *registering, *deregistering;
};

/* The task may fail as "unsupported". */
struct task registration_task(struct registration *registration);
