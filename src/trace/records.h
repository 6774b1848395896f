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

/* The address that a context's latest QP had. Asking again for each would slow the program's set-up. */
struct port_address {
	uint8_t port; /* 0 at first */
	uint16_t lid;
	int gid_index; /* or -1 */
	union ibv_gid gid;
};

struct traced_context {
	struct registry_entry entry;
	uint64_t first_key; /* with a QP's number added, this names the QP in this process */
	struct port_address address;
	struct ibv_context_ops real;
	struct verbs_context extended;
};

/* The post through ibv_wr_* that is open. The provider lets in one thread, from start to complete. */
struct built_post {
	uint64_t requests, bytes; /* a word of them, and their sum */
	uint64_t began;		  /* 0 unless it is timed, or while the thread holds that time */
	uint64_t wr_id;		  /* of its latest request */
	uint32_t opcode;
	uint64_t earlier_requests, earlier_bytes; /* before that one */
};

struct traced_qp {
	struct registry_entry entry;
	uint64_t usual_key; /* the entry's, unless its posts must take the slow path */
	__typeof__(((struct ibv_context_ops *)0)->post_send) post_send;
	__typeof__(((struct ibv_context_ops *)0)->post_recv) post_recv;
	struct inflight send, recv;
	uint64_t increments[IBV_SEND_SIGNALED + 1]; /* what a request counts as, by that flag */
	struct built_post built;
	struct qp_stats *stats;
	struct post_stamp unsignalled; /* the kind and size of the latest such request that was timed */
	bool extended, faulted, under_libfabric;
	uint64_t number_key, cq_keys[2];
	struct ibv_qp_ex real;
};

struct traced_cq {
	struct registry_entry entry;
	/* A completion may not say whose it is, which does not matter while there is one queue pair. */
	struct traced_qp *sole_qp;
	uintptr_t qps_xored;
	uint32_t qp_count;
	bool names_qps;
	struct ibv_cq_ex real;
};

/* Finds a queue pair from a completion. */
struct qp_by_number {
	struct registry_entry entry;
	struct traced_qp *tqp;
};

extern HIDDEN struct object_registry traced_contexts, traced_qps, qps_by_number, traced_cqs, libfabric_pds;

static ALWAYS_INLINE uint64_t request_word(const struct traced_qp *tqp, unsigned send_flags)
{
	return tqp->increments[send_flags & IBV_SEND_SIGNALED];
}

/* Stamps a timed request, or remembers it in case it fails though it asks for no completion. */
static ALWAYS_INLINE void send_stamp(struct traced_qp *tqp, uint64_t word, uint64_t increment,
				     struct post_stamp request)
{
	if (likely(increment != UNSIGNALLED_REQUEST)) {
		inflight_stamp(&tqp->send, word, request);
	} else {
		stamp_describe(&tqp->unsignalled, request.kind, request.bytes);
		__atomic_store_n(&tqp->unsignalled.posted_ticks, request.posted_ticks, __ATOMIC_RELAXED);
	}
}

static inline uint64_t number_key(const struct traced_context *context, uint32_t qp_num)
{
	return context->first_key + qp_num;
}

/* A QP under libfabric has this in its number's key, so that the fast path of a poll does not find it. */
#define UNDER_LIBFABRIC (1ULL << 63)

static ALWAYS_INLINE struct traced_qp *qp_with_number(const struct traced_context *context, uint32_t qp_num)
{
	struct qp_by_number *numbered = registry_find(&qps_by_number, number_key(context, qp_num));

	if (!numbered)
		numbered = registry_find(&qps_by_number, number_key(context, qp_num) | UNDER_LIBFABRIC);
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
