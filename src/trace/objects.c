/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the records of contexts, queue pairs and extended completion queues. */
#include "trace/objects.h"

#include <string.h>

struct registry contexts, pairs, numbers, extended_cqs;

static struct context *adopt_context(struct ibv_context *context, bool is_new)
{
	static uint32_t count;
	static struct pair padding;
	struct context *record = registry_find(&contexts, KEY(context));

	if (record && !is_new)
		return record;
	record = registry_add(&contexts, KEY(context), sizeof *record);
	if (!record)
		return NULL;
	if (!count)
		registry_pad(&pairs, &padding.entry);
	record->number = ++count;
	hook_posts(&context->ops, &record->real, NULL);
	hook_polls(&context->ops, &record->real, NULL);
	hook_inline_verbs(context, record);
	return record;
}

void context_adopt(struct ibv_context *context, bool is_new)
{
	if (!context || !tracer_start())
		return;
	tracer_lock();
	adopt_context(context, is_new);
	tracer_unlock();
}

static void tell_cqs(const struct pair *pair, int change)
{
	for (size_t i = 0; i < ARRAY_SIZE(pair->cq_keys); i++) {
		struct extended_cq *cq =
			pair->cq_keys[i] ? registry_find(&extended_cqs, pair->cq_keys[i]) : NULL;

		if (cq) {
			cq->pairs_xored ^= (uintptr_t)pair;
			cq->pair_count += change;
			__atomic_store_n(&cq->sole_pair, cq->pair_count == 1 ? (void *)cq->pairs_xored : NULL,
					 __ATOMIC_RELEASE);
		}
	}
}

static void empty_pair(struct pair *pair)
{
	struct numbered *numbered = pair->number_key ? registry_find(&numbers, pair->number_key) : NULL;

	if (numbered && numbered->pair == pair)
		registry_drop(&numbered->entry);
	tell_cqs(pair, -1);
	inflight_close(&pair->send);
	inflight_close(&pair->recv);
	pair->number_key = pair->cq_keys[0] = pair->cq_keys[1] = 0;
	pair->built = 0;
	pair->extended = false;
}

static void add_pair(struct ibv_qp *qp, const struct ibv_qp_cap *cap, bool signals_all)
{
	struct context *context = adopt_context(qp->context, false);
	struct pair *pair = context ? registry_add(&pairs, KEY(qp), sizeof *pair) : NULL;

	if (!pair)
		return;
	empty_pair(pair);
	if (!inflight_open(&pair->send, cap->max_send_wr) || !inflight_open(&pair->recv, cap->max_recv_wr)) {
		registry_drop(&pair->entry);
		return;
	}
	pair->post_send = context->real.post_send;
	pair->post_recv = context->real.post_recv;
	pair->signals_all = signals_all;
	pair->number_key = number_key(context, qp->qp_num);
	pair->cq_keys[0] = KEY(qp->send_cq);
	pair->cq_keys[1] = qp->recv_cq == qp->send_cq ? 0 : KEY(qp->recv_cq);
	tell_cqs(pair, 1);
	struct numbered *numbered = registry_add(&numbers, pair->number_key, sizeof *numbered);

	if (numbered)
		__atomic_store_n(&numbered->pair, pair, __ATOMIC_RELEASE);
}

void pair_adopt(struct ibv_qp *qp, const struct ibv_qp_cap *cap, bool signals_all)
{
	struct ibv_qp_init_attr asked = { 0 };

	if (!qp || !tracer_start() || (!cap && registry_find(&pairs, KEY(qp))))
		return;
	if (!cap)
		query_qp_quietly(qp, &asked);
	tracer_lock();
	add_pair(qp, cap ?: &asked.cap, cap ? signals_all : asked.sq_sig_all);
	tracer_unlock();
}

void pair_extend(struct ibv_qp_ex *qp)
{
	tracer_lock();
	struct pair *pair = registry_find(&pairs, KEY(qp));

	if (pair && !pair->extended) {
		pair->extended = true;
		hook_builders(qp, &pair->real, NULL);
	}
	tracer_unlock();
}

void pair_drop(struct claim claim)
{
	tracer_lock();
	if (claim_holds(claim)) {
		empty_pair((struct pair *)claim.entry);
		registry_drop(claim.entry);
	}
	tracer_unlock();
}

void pointers_note(struct pointers *before, struct ibv_qp *qp)
{
	tracer_lock();
	const struct pair *pair = registry_find(&pairs, KEY(qp));
	const size_t first = offsetof(struct ibv_qp_ex, wr_atomic_cmp_swp);

	*before = (struct pointers){ .context = qp->context->ops };
	/* What lies in front of the functions is being written by whoever is posting. */
	if (pair && pair->extended)
		memcpy((char *)&before->pair + first, (char *)qp + first, sizeof before->pair - first);
	tracer_unlock();
}

/* Each queue pair has its own copy of the posting functions, to spare a post a second look-up. */
static void rehook_context(struct ibv_context *context, const struct ibv_context_ops *before)
{
	struct context *record = registry_find(&contexts, KEY(context));

	if (!record || memcmp(before, &context->ops, sizeof *before) == 0)
		return;
	hook_posts(&context->ops, &record->real, before);
	hook_polls(&context->ops, &record->real, before);
	for (size_t i = 0; i < REGISTRY_CHAINS; i++) {
		for (struct entry *entry = pairs.chains[i]; entry; entry = entry->next) {
			struct pair *pair = (struct pair *)entry;

			if (pair->number_key >> 32 == record->number) {
				pair->post_send = record->real.post_send;
				pair->post_recv = record->real.post_recv;
			}
		}
	}
}

void pair_modified(struct ibv_qp *qp, const struct pointers *before, enum ibv_qp_state state)
{
	tracer_lock();
	struct pair *pair = registry_find(&pairs, KEY(qp));

	rehook_context(qp->context, &before->context);
	if (pair && pair->extended && before->pair.wr_start)
		hook_builders((struct ibv_qp_ex *)qp, &pair->real, &before->pair);
	if (pair && state == IBV_QPS_RESET)
		inflight_restart(&pair->recv);
	/* A datagram queue comes back from a send error with no reset. */
	if (pair && (state == IBV_QPS_RESET || state == IBV_QPS_RTS) &&
	    (__atomic_exchange_n(&pair->faulted, false, __ATOMIC_RELAXED) || state == IBV_QPS_RESET))
		inflight_restart(&pair->send);
	tracer_unlock();
}

void cq_adopt(struct ibv_cq_ex *cq)
{
	if (!cq || !tracer_start())
		return;
	tracer_lock();
	struct extended_cq *record = adopt_context(cq->context, false)
					     ? registry_add(&extended_cqs, KEY(cq), sizeof *record)
					     : NULL;

	if (record) {
		record->pairs_xored = record->pair_count = 0;
		record->sole_pair = NULL;
		hook_extended_polls(cq, &record->real);
	}
	tracer_unlock();
}
