/* SPDX-License-Identifier: BSD-2-Clause */
/* The control verbs that are inline in the header, and so call through the context's pointers. */
#include "trace/inline.h"

#include "trace/wrap.h"

/* Defines timed_FIELD, for a pointer in the context's @table. @owner finds the context from a. */
#define INLINE(table, name, field, owner, returns, type, ...)                                                \
	type timed_##field(PARAMETERS(__VA_ARGS__))                                                          \
	{                                                                                                    \
		static struct timed_call timed = { #name };                                                  \
		TIMED_BODY(&timed, returns, context_of(owner)->table.field ARGUMENTS(__VA_ARGS__));          \
	}
#define STATIC_EXTENDED(...) static INLINE(extended, __VA_ARGS__)

/* clang-format off */
/* Each one's name, its field in struct verbs_context, its context, how it fails, and its types. */
#define EXTENDED_VERBS(X) \
	X(ibv_query_port, query_port, a, STATUS, int, struct ibv_context *, uint8_t, \
	  struct ibv_port_attr *, size_t) \
	X(ibv_query_device_ex, query_device_ex, a, STATUS, int, struct ibv_context *, \
	  const struct ibv_query_device_ex_input *, struct ibv_device_attr_ex *, size_t) \
	X(ibv_open_qp, open_qp, a, POINTER, struct ibv_qp *, struct ibv_context *, \
	  struct ibv_qp_open_attr *) \
	X(ibv_modify_qp_rate_limit, modify_qp_rate_limit, a->context, STATUS, int, struct ibv_qp *, \
	  struct ibv_qp_rate_limit_attr *) \
	X(ibv_modify_cq, modify_cq, a->context, STATUS, int, struct ibv_cq *, struct ibv_modify_cq_attr *) \
	X(ibv_create_srq_ex, create_srq_ex, a, POINTER, struct ibv_srq *, struct ibv_context *, \
	  struct ibv_srq_init_attr_ex *) \
	X(ibv_get_srq_num, get_srq_num, a->context, STATUS, int, struct ibv_srq *, uint32_t *) \
	X(ibv_open_xrcd, open_xrcd, a, POINTER, struct ibv_xrcd *, struct ibv_context *, \
	  struct ibv_xrcd_init_attr *) \
	X(ibv_close_xrcd, close_xrcd, a->context, STATUS, int, struct ibv_xrcd *) \
	X(ibv_alloc_td, alloc_td, a, POINTER, struct ibv_td *, struct ibv_context *, \
	  struct ibv_td_init_attr *) \
	X(ibv_dealloc_td, dealloc_td, a->context, STATUS, int, struct ibv_td *) \
	X(ibv_alloc_parent_domain, alloc_parent_domain, a, POINTER, struct ibv_pd *, \
	  struct ibv_context *, struct ibv_parent_domain_init_attr *) \
	X(ibv_advise_mr, advise_mr, a->context, STATUS, int, struct ibv_pd *, enum ibv_advise_mr_advice, \
	  uint32_t, struct ibv_sge *, uint32_t) \
	X(ibv_alloc_null_mr, alloc_null_mr, a->context, POINTER, struct ibv_mr *, struct ibv_pd *) \
	X(ibv_alloc_dm, alloc_dm, a, POINTER, struct ibv_dm *, struct ibv_context *, \
	  struct ibv_alloc_dm_attr *) \
	X(ibv_free_dm, free_dm, a->context, STATUS, int, struct ibv_dm *) \
	X(ibv_reg_dm_mr, reg_dm_mr, a->context, POINTER, struct ibv_mr *, struct ibv_pd *, \
	  struct ibv_dm *, uint64_t, size_t, unsigned) \
	X(ibv_create_wq, create_wq, a, POINTER, struct ibv_wq *, struct ibv_context *, \
	  struct ibv_wq_init_attr *) \
	X(ibv_modify_wq, modify_wq, a->context, STATUS, int, struct ibv_wq *, struct ibv_wq_attr *) \
	X(ibv_destroy_wq, destroy_wq, a->context, STATUS, int, struct ibv_wq *) \
	X(ibv_create_rwq_ind_table, create_rwq_ind_table, a, POINTER, struct ibv_rwq_ind_table *, \
	  struct ibv_context *, struct ibv_rwq_ind_table_init_attr *) \
	X(ibv_destroy_rwq_ind_table, destroy_rwq_ind_table, a->context, STATUS, int, \
	  struct ibv_rwq_ind_table *) \
	X(ibv_create_counters, create_counters, a, POINTER, struct ibv_counters *, struct ibv_context *, \
	  struct ibv_counters_init_attr *) \
	X(ibv_destroy_counters, destroy_counters, a->context, STATUS, int, struct ibv_counters *) \
	X(ibv_attach_counters_point_flow, attach_counters_point_flow, a->context, STATUS, int, \
	  struct ibv_counters *, struct ibv_counter_attach_attr *, struct ibv_flow *) \
	X(ibv_read_counters, read_counters, a->context, STATUS, int, struct ibv_counters *, uint64_t *, \
	  uint32_t, uint32_t) \
	X(ibv_create_flow, ibv_create_flow, a->context, POINTER, struct ibv_flow *, struct ibv_qp *, \
	  struct ibv_flow_attr *) \
	X(ibv_destroy_flow, ibv_destroy_flow, a->context, STATUS, int, struct ibv_flow *) \
	X(ibv_query_rt_values_ex, query_rt_values, a, STATUS, int, struct ibv_context *, \
	  struct ibv_values_ex *)

EXTENDED_VERBS(STATIC_EXTENDED)
INLINE(extended, ibv_create_qp_ex, create_qp_ex, a, POINTER, struct ibv_qp *, struct ibv_context *,
       struct ibv_qp_init_attr_ex *)
INLINE(extended, ibv_create_cq_ex, create_cq_ex, a, POINTER, struct ibv_cq_ex *, struct ibv_context *,
       struct ibv_cq_init_attr_ex *)
static INLINE(real, ibv_alloc_mw, alloc_mw, a->context, POINTER, struct ibv_mw *, struct ibv_pd *,
	      enum ibv_mw_type)
static INLINE(real, ibv_bind_mw, bind_mw, a->context, STATUS, int, struct ibv_qp *, struct ibv_mw *,
	      struct ibv_mw_bind *)
static INLINE(real, ibv_dealloc_mw, dealloc_mw, a->context, STATUS, int, struct ibv_mw *)

/* This is a request on the send queue, and so has its place among the completions. */
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind)
/* clang-format on */
{
	struct traced_qp *tqp = registry_find(&traced_qps, KEY(qp));
	uint64_t increment = tqp ? request_word(tqp, bind->send_flags) : 0;

	if (tqp)
		send_stamp(tqp, inflight_expect(&tqp->send, increment, 0), increment,
			   (struct post_stamp){ 0, bind->wr_id, now_ticks(), 0, IBV_WR_BIND_MW });
	int rc = timed_bind_mw(qp, window, bind);

	if (tqp && rc)
		inflight_cancel(&tqp->send, increment, 0);
	return rc;
}

#define HOOK_TIMED(name, field, ...) HOOK_EXTENDED(context, record, field, timed_##field);

void hook_inline_verbs(struct ibv_context *context, struct traced_context *record)
{
	const struct ibv_context_ops *before = NULL;

	HOOK(&context->ops, &record->real, before, alloc_mw, timed_alloc_mw);
	HOOK(&context->ops, &record->real, before, bind_mw, bind_mw);
	HOOK(&context->ops, &record->real, before, dealloc_mw, timed_dealloc_mw);
	EXTENDED_VERBS(HOOK_TIMED)
}
