/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes one end of a command from the control connection to the last row. */
#pragma once

#include "compat/perftest/context.h"

/* Options, parameters and output are set and checked. Releases all but ctx->session. */
int perftest_run(struct perftest_ctx *ctx, struct error *err);
