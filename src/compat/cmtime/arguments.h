/* SPDX-License-Identifier: BSD-2-Clause */
/* What cmtime's flags say. */
#pragma once

#include "config/option.h"

enum { MOST_CONNECTIONS = 1 << 18 };

struct cmtime_args {
	const char *server, *bind, *port;
	uint64_t count, retries, timeout_ms;
};

/* Each is named by its letter. */
extern const struct option_row cmtime_options[];
