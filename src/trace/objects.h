/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Our records of contexts, queue pairs and extended completion queues. The data path is inline in
 * the program and calls through pointers in those objects, so we put hooks there and keep what the
 * provider had.
 */
#pragma once

#include "trace/inflight.h"
#include "trace/registry.h"
#include "trace/tracer.h"

#include <infiniband/verbs.h>

struct context {
	struct entry entry;
	uint32_t number; /* which, with a queue pair's, names that in this process */
	struct ibv_context_ops real;
	struct verbs_context extended;
};

struct pair {
	struct entry entry;
	__typeof__(((struct ibv_context_ops *)0)->post_send) post_send;
	__typeof__(((struct ibv_context_ops *)0)->post_recv) post_recv;
	uint64_t built; /* signalled in an untimed post since ibv_wr_start(), which lets in one thread */
	struct inflight send, recv;
	bool signals_all, extended, faulted;
	uint64_t number_key, cq_keys[2];
	struct ibv_qp_ex real;
};

struct extended_cq {
	struct entry entry;
	/* A completion may not say whose it is, which does not matter while there is one queue pair. */
	struct pair *sole_pair;
	uintptr_t pairs_xored;
	uint32_t pair_count;
	struct ibv_cq_ex real;
};

/* Finds a queue pair from a completion. */
struct numbered {
	struct entry entry;
	struct pair *pair;
};

extern HIDDEN struct registry contexts, pairs, numbers, extended_cqs;

static ALWAYS_INLINE bool pair_signals(const struct pair *pair, unsigned send_flags)
{
	return likely(send_flags & IBV_SEND_SIGNALED) || pair->signals_all;
}

static inline uint64_t number_key(const struct context *context, uint32_t qp_num)
{
	return (uint64_t)context->number << 32 | qp_num;
}

static ALWAYS_INLINE struct pair *pair_numbered(const struct context *context, uint32_t qp_num)
{
	struct numbered *numbered = registry_find(&numbers, number_key(context, qp_num));

	return numbered ? __atomic_load_n(&numbered->pair, __ATOMIC_ACQUIRE) : NULL;
}

static ALWAYS_INLINE struct context *context_of(const struct ibv_context *context)
{
	return registry_get(&contexts, KEY(context));
}

/* Hooks a context, unless it has been. With @is_new, any record at its address is of an earlier one. */
void context_adopt(struct ibv_context *context, bool is_new);

/* With no @cap, the queue pair was made behind our back, and is asked unless it is known. */
void pair_adopt(struct ibv_qp *qp, const struct ibv_qp_cap *cap, bool signals_all);
void pair_extend(struct ibv_qp_ex *qp);
void pair_drop(struct claim claim);

/* The pointers of a queue pair and its context, before a call in which the provider may replace them. */
struct pointers {
	struct ibv_context_ops context;
	struct ibv_qp_ex pair;
};

void pointers_note(struct pointers *before, struct ibv_qp *qp);

/* After ibv_modify_qp(). @state is the new one, or IBV_QPS_UNKNOWN. */
void pair_modified(struct ibv_qp *qp, const struct pointers *before, enum ibv_qp_state state);

void cq_adopt(struct ibv_cq_ex *cq);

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

/* Each in the file that has its hooks. They need tracer_lock(). */
void hook_posts(struct ibv_context_ops *ops, struct ibv_context_ops *real,
		const struct ibv_context_ops *before);
void hook_polls(struct ibv_context_ops *ops, struct ibv_context_ops *real,
		const struct ibv_context_ops *before);
void hook_builders(struct ibv_qp_ex *qp, struct ibv_qp_ex *real, const struct ibv_qp_ex *before);
void hook_extended_polls(struct ibv_cq_ex *cq, struct ibv_cq_ex *real);
void hook_inline_verbs(struct ibv_context *context, struct context *record);

/* The provider's ibv_query_qp(), uncounted. Zeroes @init if that fails. */
void query_qp_quietly(struct ibv_qp *qp, struct ibv_qp_init_attr *init);
