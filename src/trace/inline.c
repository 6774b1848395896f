/* SPDX-License-Identifier: BSD-2-Clause */
/* The control verbs that are inline in the header, and so call through the context's pointers. */
#include "trace/objects.h"
#include "trace/wrap.h"

/* Defines timed_FIELD, for a pointer in the context's @table. @owner finds the context from a. */
#define INLINE(name, table, field, owner, way, type, ...)                                                    \
	static type timed_##field(PARAMETERS(__VA_ARGS__))                                                   \
	{                                                                                                    \
		static struct timed timed = { #name };                                                       \
		TIMED_BODY(&timed, way, context_of(owner)->table.field ARGUMENTS(__VA_ARGS__));              \
	}
#define EXTENDED(field, ...) INLINE(ibv_##field, extended, field, __VA_ARGS__)

/* clang-format off */
INLINE(ibv_alloc_mw, real, alloc_mw, a->context, POINTER, struct ibv_mw *, struct ibv_pd *, enum ibv_mw_type)
INLINE(ibv_bind_mw, real, bind_mw, a->context, STATUS, int, struct ibv_qp *, struct ibv_mw *,
       struct ibv_mw_bind *)
INLINE(ibv_dealloc_mw, real, dealloc_mw, a->context, STATUS, int, struct ibv_mw *)
INLINE(ibv_create_flow, extended, ibv_create_flow, a->context, POINTER, struct ibv_flow *, struct ibv_qp *,
       struct ibv_flow_attr *)
INLINE(ibv_destroy_flow, extended, ibv_destroy_flow, a->context, STATUS, int, struct ibv_flow *)
INLINE(ibv_query_rt_values_ex, extended, query_rt_values, a, STATUS, int, struct ibv_context *,
       struct ibv_values_ex *)
EXTENDED(query_port, a, STATUS, int, struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t)
EXTENDED(query_device_ex, a, STATUS, int, struct ibv_context *, const struct ibv_query_device_ex_input *,
	 struct ibv_device_attr_ex *, size_t)
EXTENDED(create_qp_ex, a, POINTER, struct ibv_qp *, struct ibv_context *, struct ibv_qp_init_attr_ex *)
EXTENDED(open_qp, a, POINTER, struct ibv_qp *, struct ibv_context *, struct ibv_qp_open_attr *)
EXTENDED(modify_qp_rate_limit, a->context, STATUS, int, struct ibv_qp *, struct ibv_qp_rate_limit_attr *)
EXTENDED(create_cq_ex, a, POINTER, struct ibv_cq_ex *, struct ibv_context *, struct ibv_cq_init_attr_ex *)
EXTENDED(modify_cq, a->context, STATUS, int, struct ibv_cq *, struct ibv_modify_cq_attr *)
EXTENDED(create_srq_ex, a, POINTER, struct ibv_srq *, struct ibv_context *, struct ibv_srq_init_attr_ex *)
EXTENDED(get_srq_num, a->context, STATUS, int, struct ibv_srq *, uint32_t *)
EXTENDED(open_xrcd, a, POINTER, struct ibv_xrcd *, struct ibv_context *, struct ibv_xrcd_init_attr *)
EXTENDED(close_xrcd, a->context, STATUS, int, struct ibv_xrcd *)
EXTENDED(alloc_td, a, POINTER, struct ibv_td *, struct ibv_context *, struct ibv_td_init_attr *)
EXTENDED(dealloc_td, a->context, STATUS, int, struct ibv_td *)
EXTENDED(alloc_parent_domain, a, POINTER, struct ibv_pd *, struct ibv_context *,
	 struct ibv_parent_domain_init_attr *)
EXTENDED(advise_mr, a->context, STATUS, int, struct ibv_pd *, enum ibv_advise_mr_advice, uint32_t,
	 struct ibv_sge *, uint32_t)
EXTENDED(alloc_null_mr, a->context, POINTER, struct ibv_mr *, struct ibv_pd *)
EXTENDED(alloc_dm, a, POINTER, struct ibv_dm *, struct ibv_context *, struct ibv_alloc_dm_attr *)
EXTENDED(free_dm, a->context, STATUS, int, struct ibv_dm *)
EXTENDED(reg_dm_mr, a->context, POINTER, struct ibv_mr *, struct ibv_pd *, struct ibv_dm *, uint64_t, size_t,
	 unsigned)
EXTENDED(create_wq, a, POINTER, struct ibv_wq *, struct ibv_context *, struct ibv_wq_init_attr *)
EXTENDED(modify_wq, a->context, STATUS, int, struct ibv_wq *, struct ibv_wq_attr *)
EXTENDED(destroy_wq, a->context, STATUS, int, struct ibv_wq *)
EXTENDED(create_rwq_ind_table, a, POINTER, struct ibv_rwq_ind_table *, struct ibv_context *,
	 struct ibv_rwq_ind_table_init_attr *)
EXTENDED(destroy_rwq_ind_table, a->context, STATUS, int, struct ibv_rwq_ind_table *)
EXTENDED(create_counters, a, POINTER, struct ibv_counters *, struct ibv_context *,
	 struct ibv_counters_init_attr *)
EXTENDED(destroy_counters, a->context, STATUS, int, struct ibv_counters *)
EXTENDED(attach_counters_point_flow, a->context, STATUS, int, struct ibv_counters *,
	 struct ibv_counter_attach_attr *, struct ibv_flow *)
EXTENDED(read_counters, a->context, STATUS, int, struct ibv_counters *, uint64_t *, uint32_t, uint32_t)

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
/* clang-format on */
{
	struct ibv_qp *qp = timed_create_qp_ex(context, init);

	if (qp)
		pair_adopt(qp, &init->cap, init->sq_sig_all);
	return qp;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	struct ibv_cq_ex *cq = timed_create_cq_ex(context, init);

	cq_adopt(cq);
	return cq;
}

/* This is a request on the send queue, and so has its place among the completions. */
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind)
{
	struct pair *pair = registry_find(&pairs, KEY(qp));
	bool signalled = pair && pair_signals(pair, bind->send_flags);

	if (signalled)
		inflight_note(&pair->send, inflight_expect(&pair->send, 1), bind->wr_id, now_ticks());
	int rc = timed_bind_mw(qp, window, bind);

	if (signalled && rc)
		inflight_withdraw(&pair->send, 1);
	return rc;
}

/* An older library's table is shorter, and a field is there only if the header's test finds it. */
#define HOOK_EXTENDED_AS(field, hook)                                                                        \
	do {                                                                                                 \
		struct verbs_context *table = verbs_get_ctx_op(context, field);                              \
		if (table && table->field != (hook)) {                                                       \
			record->extended.field = table->field;                                               \
			table->field = hook;                                                                 \
		}                                                                                            \
	} while (0)
#define HOOK_EXTENDED(field) HOOK_EXTENDED_AS(field, timed_##field)

void hook_inline_verbs(struct ibv_context *context, struct context *record)
{
	const struct ibv_context_ops *before = NULL;

	HOOK(&context->ops, &record->real, before, alloc_mw, timed_alloc_mw);
	HOOK(&context->ops, &record->real, before, bind_mw, bind_mw);
	HOOK(&context->ops, &record->real, before, dealloc_mw, timed_dealloc_mw);
	HOOK_EXTENDED_AS(create_qp_ex, create_qp_ex);
	HOOK_EXTENDED_AS(create_cq_ex, create_cq_ex);
	HOOK_EXTENDED(ibv_create_flow);
	HOOK_EXTENDED(ibv_destroy_flow);
	HOOK_EXTENDED(query_rt_values);
	HOOK_EXTENDED(query_port);
	HOOK_EXTENDED(query_device_ex);
	HOOK_EXTENDED(open_qp);
	HOOK_EXTENDED(modify_qp_rate_limit);
	HOOK_EXTENDED(modify_cq);
	HOOK_EXTENDED(create_srq_ex);
	HOOK_EXTENDED(get_srq_num);
	HOOK_EXTENDED(open_xrcd);
	HOOK_EXTENDED(close_xrcd);
	HOOK_EXTENDED(alloc_td);
	HOOK_EXTENDED(dealloc_td);
	HOOK_EXTENDED(alloc_parent_domain);
	HOOK_EXTENDED(advise_mr);
	HOOK_EXTENDED(alloc_null_mr);
	HOOK_EXTENDED(alloc_dm);
	HOOK_EXTENDED(free_dm);
	HOOK_EXTENDED(reg_dm_mr);
	HOOK_EXTENDED(create_wq);
	HOOK_EXTENDED(modify_wq);
	HOOK_EXTENDED(destroy_wq);
	HOOK_EXTENDED(create_rwq_ind_table);
	HOOK_EXTENDED(destroy_rwq_ind_table);
	HOOK_EXTENDED(create_counters);
	HOOK_EXTENDED(destroy_counters);
	HOOK_EXTENDED(attach_counters_point_flow);
	HOOK_EXTENDED(read_counters);
}
