/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Our records of contexts, QPs and extended CQs. The data path is inline in the program and calls
 * through pointers in those objects, so we put hooks there and keep what the provider had.
 */
#pragma once

#include "trace/inflight.h"
#include "trace/registry.h"
#include "trace/tracer.h"

#include <infiniband/verbs.h>

struct traced_context {
	struct registry_entry entry;
	uint32_t number; /* which, with a queue pair's, names that in this process */
	struct ibv_context_ops real;
	struct verbs_context extended;
};

struct traced_qp {
	struct registry_entry entry;
	__typeof__(((struct ibv_context_ops *)0)->post_send) post_send;
	__typeof__(((struct ibv_context_ops *)0)->post_recv) post_recv;
	uint64_t built; /* signalled in an untimed post since ibv_wr_start(), which lets in one thread */
	struct inflight send, recv;
	bool signals_all, extended, faulted;
	uint64_t number_key, cq_keys[2];
	struct ibv_qp_ex real;
};

struct traced_cq {
	struct registry_entry entry;
	/* A completion may not say whose it is, which does not matter while there is one queue pair. */
	struct traced_qp *sole_qp;
	uintptr_t qps_xored;
	uint32_t qp_count;
	struct ibv_cq_ex real;
};

/* Finds a queue pair from a completion. */
struct qp_by_number {
	struct registry_entry entry;
	struct traced_qp *tqp;
};

extern HIDDEN struct object_registry traced_contexts, traced_qps, qps_by_number, traced_cqs;

static ALWAYS_INLINE bool qp_signals(const struct traced_qp *tqp, unsigned send_flags)
{
	return likely(send_flags & IBV_SEND_SIGNALED) || tqp->signals_all;
}

static inline uint64_t number_key(const struct traced_context *context, uint32_t qp_num)
{
	return (uint64_t)context->number << 32 | qp_num;
}

static ALWAYS_INLINE struct traced_qp *qp_with_number(const struct traced_context *context, uint32_t qp_num)
{
	struct qp_by_number *numbered = registry_find(&qps_by_number, number_key(context, qp_num));

	return numbered ? __atomic_load_n(&numbered->tqp, __ATOMIC_ACQUIRE) : NULL;
}

static ALWAYS_INLINE struct traced_context *context_of(const struct ibv_context *context)
{
	return registry_get(&traced_contexts, KEY(context));
}

/* All hooking needs tracer_lock(). */

/*
 * Puts @hook at @field of @object and keeps the provider's function in @real. Given @before, it does
 * so only if the pointer has changed since: one that the program has wrapped leads back to us.
 */
#define HOOK(object, real, before, field, hook)                                                              \
	do {                                                                                                 \
		if ((object)->field && (object)->field != (hook) &&                                          \
		    (!(before) || (before)->field != (object)->field)) {                                     \
			(real)->field = (object)->field;                                                     \
			__atomic_store_n(&(object)->field, hook, __ATOMIC_RELEASE);                          \
		}                                                                                            \
	} while (0)
