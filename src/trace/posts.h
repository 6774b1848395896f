/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for posting. */
#pragma once

#include "trace/records.h"

void hook_posts(struct ibv_context_ops *ops, struct ibv_context_ops *real,
		const struct ibv_context_ops *before);
