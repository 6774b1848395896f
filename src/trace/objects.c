/* SPDX-License-Identifier: BSD-2-Clause */
/* Tracks the program's contexts, QPs and extended CQs: makes their records and hooks them. */
#include "trace/objects.h"

#include "trace/builders.h"
#include "trace/inline.h"
#include "trace/polls.h"
#include "trace/posts.h"
#include "trace/qp_table.h"

#include <string.h>

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp *qp = timed_create_qp_ex(context, init);

	if (qp)
		qp_track_ex(qp, init);
	return qp;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	struct ibv_cq_ex *cq = timed_create_cq_ex(context, init);

	cq_track(cq);
	return cq;
}

static struct traced_context *track_context(struct ibv_context *context, bool is_new)
{
	static uint32_t count;
	static struct traced_qp padding;
	static struct qp_by_number number_padding;
	struct traced_context *record = registry_find(&traced_contexts, KEY(context));

	if (record && !is_new)
		return record;
	record = registry_add(&traced_contexts, KEY(context), sizeof *record);
	if (!record)
		return NULL;
	if (!count) {
		registry_pad(&traced_qps, &padding.entry);
		registry_pad(&qps_by_number, &number_padding.entry);
	}
	/* Adapters give out the same QP numbers, and the low half of a key chooses its chain. */
	count++;
	record->first_key = (uint64_t)count << 33 | (uint32_t)(count * 1000003);
	record->address = (struct port_address){ 0 };
	hook_posts(&context->ops, &record->real, NULL);
	hook_polls(&context->ops, &record->real, NULL);
	hook_inline_verbs(context, record);
	HOOK_EXTENDED(context, record, create_qp_ex, create_qp_ex);
	HOOK_EXTENDED(context, record, create_cq_ex, create_cq_ex);
	return record;
}

void context_track(struct ibv_context *context, bool is_new)
{
	if (!context || !tracer_start())
		return;
	HOLD_TRACER_LOCK;
	track_context(context, is_new);
}

static void count_in_cqs(const struct traced_qp *tqp, int change)
{
	for (size_t i = 0; i < ARRAY_SIZE(tqp->cq_keys); i++) {
		struct traced_cq *cq = tqp->cq_keys[i] ? registry_find(&traced_cqs, tqp->cq_keys[i]) : NULL;

		if (cq && i == 0 && change > 0 && cq->qp_count && !cq->names_qps)
			tqp->stats->unpaired = true;
		if (cq && change > 0 && cq->sole_qp && !cq->names_qps &&
		    cq->sole_qp->cq_keys[0] == cq->entry.key)
			cq->sole_qp->stats->unpaired = true;
		if (cq) {
			cq->qps_xored ^= (uintptr_t)tqp;
			cq->qp_count += change;
			__atomic_store_n(&cq->sole_qp, cq->qp_count == 1 ? (void *)cq->qps_xored : NULL,
					 __ATOMIC_RELEASE);
		}
	}
}

static void clear_qp(struct traced_qp *tqp)
{
	struct qp_by_number *numbered =
		tqp->number_key ? registry_find(&qps_by_number, tqp->number_key) : NULL;

	if (numbered && numbered->tqp == tqp)
		registry_drop(&numbered->entry);
	count_in_cqs(tqp, -1);
	inflight_close(&tqp->send);
	inflight_close(&tqp->recv);
	if (tqp->number_key)
		qp_stats_close(tqp->stats);
	tqp->usual_key = tqp->number_key = tqp->cq_keys[0] = tqp->cq_keys[1] = 0;
	tqp->built = (struct built_post){ 0 };
	tqp->unsignalled = (struct post_stamp){ 0 };
	tqp->extended = tqp->faulted = false;
}

void qp_track(struct ibv_qp *qp, const struct ibv_qp_cap *cap, bool signals_all)
{
	if (!tracer_start())
		return;
	HOLD_TRACER_LOCK;
	struct traced_context *context = track_context(qp->context, false);
	struct traced_qp *tqp = context ? registry_add(&traced_qps, KEY(qp), sizeof *tqp) : NULL;

	if (!tqp)
		return;
	clear_qp(tqp);
	tqp->under_libfabric = thread.in_libfabric || (qp->pd && registry_find(&libfabric_pds, KEY(qp->pd)));
	tqp->stats = qp_stats_open(qp->context->device->name,
				   tqp->under_libfabric ? LAYER_UNDER_LIBFABRIC : LAYER_VERBS);
	tqp->stats->qp_num = qp->qp_num;
	if (!inflight_open(&tqp->send, &tqp->stats->send, cap->max_send_wr) ||
	    !inflight_open(&tqp->recv, &tqp->stats->recv, cap->max_recv_wr)) {
		registry_drop(&tqp->entry);
		return;
	}
	tqp->post_send = context->real.post_send;
	tqp->post_recv = context->real.post_recv;
	tqp->increments[0] = signals_all ? SIGNALLED_REQUEST : UNSIGNALLED_REQUEST;
	tqp->increments[IBV_SEND_SIGNALED] = SIGNALLED_REQUEST;
	tqp->usual_key = tqp->under_libfabric ? 0 : KEY(qp);
	tqp->number_key = number_key(context, qp->qp_num) | (tqp->under_libfabric ? UNDER_LIBFABRIC : 0);
	tqp->cq_keys[0] = KEY(qp->send_cq);
	tqp->cq_keys[1] = qp->recv_cq == qp->send_cq ? 0 : KEY(qp->recv_cq);
	count_in_cqs(tqp, 1);
	struct qp_by_number *numbered = registry_add(&qps_by_number, tqp->number_key, sizeof *numbered);

	if (numbered)
		__atomic_store_n(&numbered->tqp, tqp, __ATOMIC_RELEASE);
}

void qp_track_extended(struct ibv_qp_ex *qp)
{
	HOLD_TRACER_LOCK;
	struct traced_qp *tqp = registry_find(&traced_qps, KEY(qp));

	if (!tqp || tqp->extended)
		return;
	hook_builders(qp, tqp, NULL);
	tqp->extended = true;
}

/* Some programs cast such a QP, and never call ibv_qp_to_qp_ex(). */
void qp_track_ex(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *init)
{
	qp_track(qp, &init->cap, init->sq_sig_all);
	if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		qp_track_extended((struct ibv_qp_ex *)qp);
}

void qp_untrack(struct entry_ref ref)
{
	HOLD_TRACER_LOCK;
	if (ref_is_valid(ref)) {
		clear_qp((struct traced_qp *)ref.entry);
		registry_drop(ref.entry);
	}
}

void qp_save_ops(struct saved_ops *before, struct ibv_qp *qp)
{
	HOLD_TRACER_LOCK;
	const struct traced_qp *tqp = registry_find(&traced_qps, KEY(qp));
	const size_t first = offsetof(struct ibv_qp_ex, wr_atomic_cmp_swp);

	*before = (struct saved_ops){ .context = qp->context->ops };
	/* What lies in front of the functions is being written by whoever is posting. */
	if (tqp && tqp->extended)
		memcpy((char *)&before->qp + first, (char *)qp + first, sizeof before->qp - first);
}

/* Each queue pair has its own copy of the posting functions, to spare a post a second look-up. */
static void rehook_context(struct ibv_context *context, const struct ibv_context_ops *before)
{
	struct traced_context *record = registry_find(&traced_contexts, KEY(context));

	if (!record || memcmp(before, &context->ops, sizeof *before) == 0)
		return;
	hook_posts(&context->ops, &record->real, before);
	hook_polls(&context->ops, &record->real, before);
	for (size_t i = 0; i < REGISTRY_CHAINS; i++) {
		for (struct registry_entry *entry = traced_qps.chains[i]; entry; entry = entry->next) {
			struct traced_qp *tqp = (struct traced_qp *)entry;

			if ((tqp->number_key & ~UNDER_LIBFABRIC) >> 33 == record->first_key >> 33) {
				tqp->post_send = record->real.post_send;
				tqp->post_recv = record->real.post_recv;
			}
		}
	}
}

void qp_modified(struct ibv_qp *qp, const struct saved_ops *before, enum ibv_qp_state state)
{
	HOLD_TRACER_LOCK;
	struct traced_qp *tqp = registry_find(&traced_qps, KEY(qp));

	rehook_context(qp->context, &before->context);
	if (tqp && tqp->extended && before->qp.wr_start)
		hook_builders((struct ibv_qp_ex *)qp, tqp, &before->qp);
	if (tqp && state == IBV_QPS_RESET)
		inflight_restart(&tqp->recv);
	/* A UD QP comes back from a send error with no reset. */
	if (tqp && (state == IBV_QPS_RESET || state == IBV_QPS_RTS) &&
	    (__atomic_exchange_n(&tqp->faulted, false, __ATOMIC_RELAXED) || state == IBV_QPS_RESET))
		inflight_restart(&tqp->send);
}

void pd_track(struct ibv_pd *pd)
{
	context_track(pd->context, false);
	HOLD_TRACER_LOCK;
	struct registry_entry *earlier = registry_find(&libfabric_pds, KEY(pd));

	if (thread.in_libfabric)
		registry_add(&libfabric_pds, KEY(pd), sizeof *earlier);
	else if (earlier)
		registry_drop(earlier);
}

void cq_track(struct ibv_cq_ex *cq)
{
	if (!cq || !tracer_start())
		return;
	HOLD_TRACER_LOCK;
	struct traced_cq *record =
		track_context(cq->context, false) ? registry_add(&traced_cqs, KEY(cq), sizeof *record) : NULL;

	if (record) {
		record->qps_xored = record->qp_count = 0;
		record->sole_qp = NULL;
		record->names_qps = cq->read_qp_num;
		hook_extended_polls(cq, &record->real);
	}
}
