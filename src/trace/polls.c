/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for polling, classic and extended, and what is learnt from each completion. */
#include "trace/polls.h"

#include <errno.h>

struct traced_wc {
	uint64_t wr_id;
	unsigned status, opcode, bytes;
	bool has_bytes;
};

/* *@now is when the poll returned, or 0 until something needs that. */
static ALWAYS_INLINE void count_wc(struct traced_qp *tqp, struct traced_wc done, uint64_t *now)
{
	struct trace_counts *counts = thread.own;

	/* A failed one does not say which queue it is from, and only flushes follow it. */
	if (unlikely(done.status != IBV_WC_SUCCESS)) {
		if (counts)
			counts->statuses[MIN(done.status, STATUSES - 1)]++;
		if (tqp)
			__atomic_store_n(&tqp->faulted, true, __ATOMIC_RELAXED);
		return;
	}
	bool received = done.opcode == IBV_WC_RECV || done.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
	unsigned send_kind = done.opcode < DONE_RECV ? done.opcode : DONE_OTHER;
	unsigned kind = received ? DONE_RECV : send_kind;
	bool queued = tqp && (received || !(done.opcode & IBV_WC_RECV));
	uint64_t posted = 0;

	if (queued)
		posted = inflight_complete(received ? &tqp->recv : &tqp->send, done.wr_id);
	if (unlikely(!counts))
		return;
	counts->completions[kind]++;
	if (received && done.has_bytes)
		message_count(counts, MESSAGE_RECV, done.bytes, 1);
	if (!posted)
		return;
	*now = *now ?: now_ticks();
	tick_hist_record(&counts->ticks[TICKS_OF_COMPLETION + kind], *now - posted, false);
	if (unlikely(tracer.timeline))
		timeline_add(EVENT_COMPLETION + kind, posted, *now, false);
}

/* Counts a poll that found something (1), nothing (0) or failed (-1). Returns when, if it was timed. */
static ALWAYS_INLINE uint64_t poll_end(struct trace_counts *counts, enum data_call call, uint64_t began,
				       int found)
{
	uint64_t ended = 0;

	if (began && !found)
		data_end_empty(counts, call, began);
	else if (began)
		ended = data_end(counts, call, began, found < 0);
	if (counts && !found)
		counts->calls[call].empty++;
	else if (counts && unlikely(found < 0))
		counts->calls[call].failed++;
	return ended;
}

static __attribute__((noinline)) void count_wcs(const struct traced_context *context, const struct ibv_wc *wc,
						int count, uint64_t now)
{
	struct traced_qp *tqp = NULL;

	for (int i = 0; i < count; i++) {
		if (!i || wc[i].qp_num != wc[i - 1].qp_num)
			tqp = qp_with_number(context, wc[i].qp_num);
		count_wc(tqp,
			 (struct traced_wc){ wc[i].wr_id, wc[i].status, wc[i].opcode, wc[i].byte_len, true },
			 &now);
	}
}

static ALWAYS_INLINE int poll_with(struct ibv_cq *cq, int room, struct ibv_wc *wc,
				   struct trace_counts *counts, bool due)
{
	const struct traced_context *context = context_of(cq->context);
	uint64_t began = due ? data_begin() : 0;
	int found = context->real.poll_cq(cq, room, wc);
	uint64_t ended = poll_end(counts, DATA_POLL_CQ, began, found);

	if (found > 0)
		count_wcs(context, wc, found, ended);
	return found;
}

static __attribute__((noinline)) int poll_slowly(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	struct trace_counts *counts = thread_counts();

	return poll_with(cq, room, wc, counts, counts && data_due(counts, DATA_POLL_CQ));
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	struct trace_counts *counts = thread.counts;

	if (!counts || counts->calls[DATA_POLL_CQ].left <= 0)
		return poll_slowly(cq, room, wc);
	counts->calls[DATA_POLL_CQ].left--;
	return poll_with(cq, room, wc, counts, false);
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
		counts->calls[DATA_REQ_NOTIFY].failed++;
	return rc;
}

void hook_polls(struct ibv_context_ops *ops, struct ibv_context_ops *real,
		const struct ibv_context_ops *before)
{
	HOOK(ops, real, before, poll_cq, poll_cq);
	HOOK(ops, real, before, req_notify_cq, req_notify_cq);
}

/* A provider has a reader only for the fields that the program asked for. */
static struct traced_qp *current_qp(struct ibv_cq_ex *cq, const struct traced_cq *record)
{
	if (cq->read_qp_num)
		return qp_with_number(context_of(cq->context), cq->read_qp_num(cq));
	return __atomic_load_n(&record->sole_qp, __ATOMIC_ACQUIRE);
}

static __attribute__((noinline)) void count_current_wc(struct ibv_cq_ex *cq, const struct traced_cq *record,
						       uint64_t now)
{
	struct traced_wc done = { cq->wr_id, cq->status };

	if (done.status == IBV_WC_SUCCESS) {
		done.opcode = cq->read_opcode(cq);
		done.has_bytes = (done.opcode & IBV_WC_RECV) && cq->read_byte_len;
		done.bytes = done.has_bytes ? cq->read_byte_len(cq) : 0;
	}
	count_wc(current_qp(cq, record), done, &now);
}

static ALWAYS_INLINE int advance(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr,
				 const enum data_call call)
{
	const struct traced_cq *record = registry_get(&traced_cqs, KEY(cq));
	struct trace_counts *counts = thread_counts();
	uint64_t began = counts && data_due(counts, call) ? data_begin() : 0;
	int rc = call == DATA_START_POLL ? record->real.start_poll(cq, attr) : record->real.next_poll(cq);
	int none = rc == ENOENT ? 0 : -1;
	uint64_t ended = poll_end(counts, call, began, rc ? none : 1);

	if (!rc)
		count_current_wc(cq, record, ended);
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
