/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for polling, classic and extended, and what is learnt from each completion. */
#include "trace/polls.h"

#include "trace/qp_table.h"

#include <errno.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

static ALWAYS_INLINE bool is_receive(unsigned opcode)
{
	return opcode == IBV_WC_RECV || opcode == IBV_WC_RECV_RDMA_WITH_IMM;
}

static void describe_request(struct qp_failure *failure, const struct post_stamp *stamp,
			     enum request_source source)
{
	if (stamp) {
		failure->kind = __atomic_load_n(&stamp->kind, __ATOMIC_RELAXED);
		failure->bytes = __atomic_load_n(&stamp->bytes, __ATOMIC_RELAXED);
		failure->source = source;
	}
}

/* A failed completion has no opcode and no length, and may be of a request that asked for none. */
static void fail_request(struct traced_qp *tqp, const struct ibv_wc *wc)
{
	struct qp_failure failure = { .status = wc->status, .vendor_error = wc->vendor_err };
	bool of_either = wc->status == IBV_WC_LOC_LEN_ERR || wc->status == IBV_WC_LOC_PROT_ERR ||
			 wc->status == IBV_WC_LOC_ACCESS_ERR || wc->status == IBV_WC_WR_FLUSH_ERR;
	struct post_stamp *sent = inflight_oldest(&tqp->send, wc->wr_id);
	struct post_stamp *received = of_either && !sent ? inflight_oldest(&tqp->recv, wc->wr_id) : NULL;

	if (sent || received) {
		describe_request(&failure, sent ?: received, REQUEST_EXACT);
		stamp_take(sent ?: received, wc->wr_id);
	} else if (__atomic_load_n(&tqp->unsignalled.posted_ticks, __ATOMIC_RELAXED)) {
		describe_request(&failure, &tqp->unsignalled, REQUEST_GUESSED);
	} else if (!of_either) {
		describe_request(&failure, inflight_latest(&tqp->send), REQUEST_GUESSED);
	}
	inflight_complete(received ? tqp->recv.stats : tqp->send.stats);
	qp_stats_fail(tqp->stats, wc->status == IBV_WC_WR_FLUSH_ERR ? NULL : &failure);
	__atomic_store_n(&tqp->faulted, true, __ATOMIC_RELAXED);
}

static ALWAYS_INLINE void time_completion(struct traced_qp *tqp, size_t kind, uint64_t ticks)
{
	if (kind != DONE_RECV)
		qp_stats_time(tqp->stats, ticks);
	tick_hist_record(&thread.own->ticks[TICKS_OF_COMPLETION + kind], ticks, false);
}

/* For a completion whose request left a stamp. @now is when the poll returned, or 0 if it was not timed. */
static NOINLINE int use_any_stamp(struct traced_qp *tqp, uint64_t wr_id, size_t kind,
				  struct post_stamp *stamp, uint64_t now)
{
	uint64_t posted = stamp_take(stamp, wr_id);

	if (unlikely(!posted))
		posted = inflight_search(kind == DONE_RECV ? &tqp->recv : &tqp->send,
					 __atomic_load_n(&stamp->number, __ATOMIC_RELAXED) * ONE_NUMBER,
					 wr_id);
	if (unlikely(!posted))
		return 1;
	now = now ?: now_ticks();
	if (unlikely(tracer.timeline))
		timeline_add(EVENT_COMPLETION + kind, posted, now, false);
	time_completion(tqp, kind, now - posted);
	return 1;
}

/* With @plain, tracer.plain is known to hold. Returns 1, so that a poll can end with a jump. */
static ALWAYS_INLINE int use_stamp(struct traced_qp *tqp, const struct ibv_wc *wc, size_t kind,
				   struct post_stamp *stamp, uint64_t now, const bool plain)
{
	if (!stamp)
		return as_it_is(1);
	uint64_t posted = plain ? stamp_take(stamp, wc->wr_id) : 0;

	if (!plain || unlikely(!posted))
		return use_any_stamp(tqp, wc->wr_id, kind, stamp, now);
	time_completion(tqp, kind, now - posted);
	return 1;
}

/* Counts a good completion on its QP, and returns its request's stamp or NULL. */
static ALWAYS_INLINE struct post_stamp *complete_send(struct traced_qp *tqp)
{
	return inflight_find(&tqp->send, inflight_complete(tqp->send.stats));
}

static ALWAYS_INLINE struct post_stamp *complete_receive(struct traced_qp *tqp, uint32_t bytes)
{
	struct queue_stats *stats = tqp->recv.stats;

	__atomic_fetch_add(&stats->bytes, bytes, __ATOMIC_RELAXED);
	/* We see all of a QP's receives or, with an SRQ, none: so this cannot fall out of step. */
	return inflight_find(&tqp->recv,
			     __atomic_fetch_add(&stats->completed, SIGNALLED_REQUEST, __ATOMIC_RELAXED));
}

/* Any completion. What libfabric polls for, it reports itself, so that counts only on the QP. */
static void count_wc(struct traced_qp *tqp, const struct ibv_wc *wc, bool has_bytes, uint64_t now)
{
	struct trace_counts *counts = tqp && tqp->under_libfabric ? NULL : thread.counts;
	size_t kind = wc->opcode < (unsigned)DONE_RECV ? wc->opcode : DONE_OTHER;
	struct post_stamp *stamp = NULL;

	if (unlikely(wc->status != IBV_WC_SUCCESS)) {
		if (counts)
			counts->statuses[MIN(wc->status, STATUSES - 1)]++;
		if (tqp)
			fail_request(tqp, wc);
		return;
	}
	if (is_receive(wc->opcode))
		kind = DONE_RECV;
	if (tqp && kind == DONE_RECV)
		stamp = complete_receive(tqp, wc->byte_len);
	else if (tqp && !(wc->opcode & IBV_WC_RECV))
		stamp = complete_send(tqp);
	if (!counts)
		return;
	if (kind == DONE_RECV && has_bytes)
		message_count(counts, MESSAGE_RECV, wc->byte_len, 1);
	else
		counts->completions[kind]++;
	use_stamp(tqp, wc, kind, stamp, now, false);
}

static NOINLINE int count_unusual(const struct traced_context *context, const struct ibv_wc *wc, uint64_t now)
{
	count_wc(qp_with_number(context, wc->qp_num), wc, true, now);
	return 1;
}

/* The same as that, and faster for a good completion of a QP that is first in its chain. Needs thread.counts.
 */
static ALWAYS_INLINE int count_usual(const struct traced_context *context, const struct ibv_wc *wc,
				     uint64_t now, const bool plain)
{
	uint64_t key = number_key(context, wc->qp_num);
	const struct qp_by_number *numbered = registry_guess(&qps_by_number, key);

	if (unlikely(wc->status) || unlikely(!entry_is(&numbered->entry, key)))
		return count_unusual(context, wc, now);
	struct traced_qp *tqp = __atomic_load_n(&numbered->tqp, __ATOMIC_ACQUIRE);
	size_t kind = wc->opcode;

	if (is_receive(wc->opcode)) {
		message_count(thread.counts, MESSAGE_RECV, wc->byte_len, 1);
		return use_stamp(tqp, wc, DONE_RECV, complete_receive(tqp, wc->byte_len), now, plain);
	}
	if (unlikely(kind >= DONE_RECV))
		return count_unusual(context, wc, now);
	thread.counts->completions[kind]++;
	return use_stamp(tqp, wc, kind, complete_send(tqp), now, plain);
}

/* For a poll that has found nothing, or failed with @cause. */
static ALWAYS_INLINE void count_none(struct trace_counts *counts, enum data_call call, int cause)
{
	if (likely(!cause)) {
		counts->calls[call].empty++;
	} else {
		counts->calls[call].failed++;
		error_count(EVENT_DATA_CALL + call, cause);
	}
}

/* What a poll has returned, unless that is 0 or 1. */
static NOINLINE int count_several(const struct traced_context *context, const struct ibv_wc *wc, int found,
				  uint64_t now)
{
	if (unlikely(found < 0))
		count_none(thread.counts, DATA_POLL_CQ, found == -1 ? EIO : -found);
	for (int i = 0; i < found; i++)
		count_usual(context, &wc[i], now, false);
	return found;
}

static ALWAYS_INLINE int count_found(const struct traced_context *context, const struct ibv_wc *wc, int found,
				     uint64_t now, const bool plain)
{
	if (likely(found == 1))
		return count_usual(context, wc, now, plain);
	if (found)
		return count_several(context, wc, found, now);
	count_none(thread.counts, DATA_POLL_CQ, 0);
	return 0;
}

static NOINLINE int poll_timed(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	const struct traced_context *context = context_of(cq->context);
	uint64_t began = data_begin();
	int found = context->real.poll_cq(cq, room, wc);

	if (found)
		return count_found(context, wc, found, data_end(thread.own, DATA_POLL_CQ, began, found < 0),
				   false);
	data_end_empty(thread.own, DATA_POLL_CQ, began);
	return count_found(context, wc, 0, 0, false);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc);

/* A thread's first call, or one inside another. */
static NOINLINE int poll_uncounted(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	if (thread_counts())
		return poll_cq(cq, room, wc);
	const struct traced_context *context = context_of(cq->context);
	int found = context->real.poll_cq(cq, room, wc);

	for (int i = 0; i < found; i++)
		count_unusual(context, &wc[i], 0);
	return found;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	if (unlikely(!thread.counts))
		return poll_uncounted(cq, room, wc);
	if (unlikely(data_due(thread.counts, DATA_POLL_CQ)))
		return poll_timed(cq, room, wc);
	const struct traced_context *context = context_of(cq->context);

	return count_found(context, wc, context->real.poll_cq(cq, room, wc), 0, false);
}

static int poll_cq_plain(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	if (unlikely(!thread.counts))
		return poll_uncounted(cq, room, wc);
	const struct traced_context *context = context_of(cq->context);

	data_due(thread.counts, DATA_POLL_CQ);
	thread.counts = NULL;
	uint64_t began = now_cycles();
	int found = context->real.poll_cq(cq, room, wc);
	uint64_t ended = now_cycles();

	thread.counts = thread.own;
	tick_hist_record(&thread.own->ticks[found ? DATA_POLL_CQ : TICKS_OF_EMPTY_POLL], ended - began,
			 false);
	return count_found(context, wc, found, ended, true);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	const struct traced_context *context = context_of(cq->context);
	struct trace_counts *counts = thread_counts();
	uint64_t began = counts && data_due(counts, DATA_REQ_NOTIFY) ? data_begin() : 0;
	int rc = context->real.req_notify_cq(cq, solicited_only);

	if (began)
		data_end(counts, DATA_REQ_NOTIFY, began, rc);
	if (counts && rc)
		count_none(counts, DATA_REQ_NOTIFY, abs(rc));
	return rc;
}

void hook_polls(struct ibv_context_ops *ops, struct ibv_context_ops *real,
		const struct ibv_context_ops *before)
{
	HOOK(ops, real, before, poll_cq, tracer.plain ? poll_cq_plain : poll_cq);
	HOOK(ops, real, before, req_notify_cq, req_notify_cq);
}

/* A provider has a reader only for the fields that the program asked for. */
static struct traced_qp *current_qp(struct ibv_cq_ex *cq, const struct traced_cq *record)
{
	if (cq->read_qp_num)
		return qp_with_number(context_of(cq->context), cq->read_qp_num(cq));
	return __atomic_load_n(&record->sole_qp, __ATOMIC_ACQUIRE);
}

static NOINLINE void count_current_wc(struct ibv_cq_ex *cq, const struct traced_cq *record, uint64_t now)
{
	struct ibv_wc wc = { .wr_id = cq->wr_id, .status = cq->status };

	if (wc.status == IBV_WC_SUCCESS) {
		wc.opcode = cq->read_opcode(cq);
		wc.byte_len = is_receive(wc.opcode) && cq->read_byte_len ? cq->read_byte_len(cq) : 0;
	} else if (cq->read_vendor_err) {
		wc.vendor_err = cq->read_vendor_err(cq);
	}
	count_wc(current_qp(cq, record), &wc, cq->read_byte_len, now);
}

static ALWAYS_INLINE int advance(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr,
				 const enum data_call call)
{
	const struct traced_cq *record = registry_get(&traced_cqs, KEY(cq));
	struct trace_counts *counts = thread_counts();
	uint64_t began = counts && data_due(counts, call) ? data_begin() : 0;
	int rc = call == DATA_START_POLL ? record->real.start_poll(cq, attr) : record->real.next_poll(cq);
	uint64_t ended = 0;

	if (began && rc == ENOENT)
		data_end_empty(counts, call, began);
	else if (began)
		ended = data_end(counts, call, began, rc);
	if (!rc)
		count_current_wc(cq, record, ended);
	else if (counts)
		count_none(counts, call, rc == ENOENT ? 0 : abs(rc));
	return rc;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	return advance(cq, attr, DATA_START_POLL);
}

static int next_poll(struct ibv_cq_ex *cq)
{
	return advance(cq, NULL, DATA_NEXT_POLL);
}

static void end_poll(struct ibv_cq_ex *cq)
{
	const struct traced_cq *record = registry_get(&traced_cqs, KEY(cq));
	struct trace_counts *counts = thread_counts();
	uint64_t began = counts && data_due(counts, DATA_END_POLL) ? data_begin() : 0;

	record->real.end_poll(cq);
	if (began)
		data_end(counts, DATA_END_POLL, began, false);
}

void hook_extended_polls(struct ibv_cq_ex *cq, struct ibv_cq_ex *real)
{
	const struct ibv_cq_ex *before = NULL;

	HOOK(cq, real, before, start_poll, start_poll);
	HOOK(cq, real, before, next_poll, next_poll);
	HOOK(cq, real, before, end_poll, end_poll);
}
