/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's first messages. protocol.h has those that follow. */
#pragma once

#include "compat/perftest/context.h"

/* Swaps versions, page sizes and MTUs. Chooses the port and the CPU. */
int opening_hello(struct perftest_ctx *ctx, struct error *err);

/* Once the device is open: settles ctx->params. */
int opening_negotiate(struct perftest_ctx *ctx, struct error *err);
