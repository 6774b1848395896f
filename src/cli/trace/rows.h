/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace's rows. */
#pragma once

#include "cli/trace/hangs.h"

/* Adds the rows and the advice to @result. @ports is from ports_read(). */
void trace_collect(const struct recording *recording, const struct hang_watch *watch, const json_t *ports,
		   json_t *result);
