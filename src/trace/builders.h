/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for ibv_wr_*. */
#pragma once

#include "trace/records.h"

void hook_builders(struct ibv_qp_ex *qp, struct traced_qp *tqp, const struct ibv_qp_ex *before);
