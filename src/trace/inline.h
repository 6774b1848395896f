/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for the control verbs that are inline in the header. */
#pragma once

#include "trace/records.h"

/* Hooks all but the two below, whose results must be tracked. */
void hook_inline_verbs(struct ibv_context *context, struct traced_context *record);

struct ibv_qp *timed_create_qp_ex(struct ibv_context *, struct ibv_qp_init_attr_ex *);
struct ibv_cq_ex *timed_create_cq_ex(struct ibv_context *, struct ibv_cq_init_attr_ex *);

/* An older library's table is shorter, and a field is there only if the header's test finds it. */
#define HOOK_EXTENDED(context, record, field, hook)                                                          \
	do {                                                                                                 \
		struct verbs_context *table = verbs_get_ctx_op(context, field);                              \
		if (table && table->field != (hook)) {                                                       \
			(record)->extended.field = table->field;                                             \
			table->field = hook;                                                                 \
		}                                                                                            \
	} while (0)
