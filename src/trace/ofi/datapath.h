/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for libfabric's posts and for its reads of completions. */
#pragma once

#include "trace/ofi/fids.h"

extern HIDDEN const struct fi_ops_msg msg_hooks;
extern HIDDEN const struct fi_ops_rma rma_hooks;
extern HIDDEN const struct fi_ops_tagged tagged_hooks;
extern HIDDEN const struct fi_ops_atomic atomic_hooks;
extern HIDDEN const struct fi_ops_cq cq_hooks;
extern HIDDEN const struct fi_ops_cntr counter_hooks;
