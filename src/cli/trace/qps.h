/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace's rows by QP, by peer and by adapter. */
#pragma once

#include "cli/trace/hangs.h"

/* Adds them to @result, with their warnings and trace.connections. @ports is from ports_read(). */
void qps_collect(const struct recording *recording, const struct hang_watch *watch, const json_t *ports,
		 json_t *result);
