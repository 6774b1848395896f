/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes the control connection, over TCP or rdma_cm. */
#pragma once

#include "compat/perftest/context.h"

/* ib_write_bw sleeps for a second between connecting and its first message. */
#define FIRST_MESSAGE_NS (1500 * MILLISECOND)

/* Finds this host's ports, and dials or listens. Returns the socket, or -1. */
int control_connect(struct perftest_ctx *ctx, struct error *err);
