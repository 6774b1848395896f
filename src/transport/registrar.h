/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory and nothing else, so that the two calls can be timed. */
#pragma once

#include "transport/transport.h"

/* The two timed calls return 0 or an errno value. */
struct registrar {
	/* Sets *@own to what the other calls need. May fail as "unsupported"; close() follows either way. */
	int (*open)(struct device *device, bool on_demand, void **own, struct error *err);
	int (*reg_mr)(void *own, void *memory, size_t bytes);
	int (*dereg_mr)(void *own);
	void (*close)(void *own);
};

extern const struct registrar verbs_registrar;
