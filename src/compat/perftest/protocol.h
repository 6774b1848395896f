/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's messages around the traffic. docs/protocol.md has what two ends of ours add to it. */
#pragma once

#include "compat/perftest/context.h"

/* Swaps the QPs' addresses, and connects them. */
int protocol_connect(struct perftest_ctx *ctx, struct error *err);

/* Around each size's run. The second adds what the peer measured to the round. */
int protocol_before_run(struct perftest_ctx *ctx, struct error *err);
int protocol_after_run(struct perftest_ctx *ctx, struct error *err);

int protocol_close(struct perftest_ctx *ctx, struct error *err);

/* Between two ends of ours: the round's counts, as a line of @type. */
void protocol_send_stats(struct perftest_ctx *ctx, const char *type);
void protocol_take_stats(struct perftest_ctx *ctx, const json_t *line);

/* How long perftest may compute between a run and its next message. */
uint64_t protocol_pause_ns(const struct perftest_ctx *ctx);
