/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for polling. */
#pragma once

#include "trace/records.h"

void hook_polls(struct ibv_context_ops *ops, struct ibv_context_ops *real,
		const struct ibv_context_ops *before);
void hook_extended_polls(struct ibv_cq_ex *cq, struct ibv_cq_ex *real);
