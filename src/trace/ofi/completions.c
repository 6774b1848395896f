/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for reading libfabric's CQs and counters, and what is learnt from each completion. */
#include "trace/ofi/datapath.h"
#include "trace/ofi/peers.h"
#include "trace/ofi/pending.h"
#include "trace/qp_table.h"

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

static size_t completion_kind(uint32_t message_kind)
{
	switch (message_kind) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
		return IBV_WC_SEND;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return IBV_WC_RDMA_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_WC_RDMA_READ;
	case MESSAGE_RECV:
		return DONE_RECV;
	default:
		return DONE_OTHER;
	}
}

static void count_sent(struct qp_stats *stats)
{
	__atomic_fetch_add(&stats->send.completed, ONE_NUMBER, __ATOMIC_RELAXED);
}

/* @stats is NULL if no post is known. */
static void count_received(struct traced_fid *cq, struct qp_stats *stats, uint64_t bytes)
{
	const struct traced_peer *any = stats ? NULL : peer_of(cq, FI_ADDR_UNSPEC);

	if (any)
		stats = any->stats;
	if (!stats)
		return;
	__atomic_fetch_add(&stats->recv.completed, SIGNALLED_REQUEST, __ATOMIC_RELAXED);
	__atomic_fetch_add(&stats->recv.bytes, bytes, __ATOMIC_RELAXED);
}

/* Without @has_length, the CQ's format has only the context. @now is 0 if the read was not timed. */
static void count_completion(struct traced_fid *cq, const struct fi_cq_msg_entry *entry, bool has_length,
			     uint64_t now)
{
	struct trace_counts *counts = thread.counts;
	struct pending_post post = { 0 };
	/* A peer's write with data is for no post of ours, unless it has used up a receive. */
	bool unasked = (entry->flags & FI_REMOTE_WRITE) && !entry->op_context;
	bool known = !unasked && pending_take(cq->pending, entry->op_context, entry->flags, &post);
	size_t kind = entry->flags & (FI_RECV | FI_REMOTE_WRITE) ? DONE_RECV : DONE_OTHER;

	if (known && (post.flags & FI_PEEK)) /* it only says that a message is waiting */
		return;
	size_t bytes = entry->len - (known ? MIN(entry->len, post.endpoint->endpoint.prefix_bytes) : 0);

	if (known)
		kind = completion_kind(post.kind);
	if (kind == DONE_RECV)
		count_received(cq, post.stats, bytes);
	else if (known)
		count_sent(post.stats);
	if (kind == DONE_RECV && has_length)
		message_count(counts, MESSAGE_RECV, MIN(bytes, UINT32_MAX), 1);
	else
		counts->completions[kind]++;
	if (!post.posted_ticks)
		return;
	now = now ?: now_ticks();
	if (kind != DONE_RECV)
		qp_stats_time(post.stats, now - post.posted_ticks);
	if (tracer.timeline)
		timeline_add(EVENT_COMPLETION + kind, post.posted_ticks, now, false);
	tick_hist_record(&counts->ticks[TICKS_OF_COMPLETION + kind], now - post.posted_ticks, false);
}

static ssize_t read_end(struct traced_fid *cq, const struct data_timer *timer, const char *entries,
			ssize_t found)
{
	/* A read of no entries only makes the provider progress. */
	uint64_t now = fabric_data_leave(timer, found ?: -FI_EAGAIN);

	for (ssize_t i = 0; timer->counts && cq->pending && i < found; i++) {
		struct fi_cq_msg_entry entry = { 0 };

		memcpy(&entry, entries + i * cq->entry_bytes, MIN(cq->entry_bytes, sizeof entry));
		count_completion(cq, &entry, cq->entry_bytes >= sizeof entry, now);
	}
	return found;
}

/* clang-format off */
#define CQ_READ(field, arguments, ...) \
	static ssize_t hook_##field(struct fid_cq *cq, void *entries, __VA_ARGS__) \
	{ \
		struct traced_fid *record = fid_record(cq); \
		struct data_timer timer = fabric_data_enter(CALL_fi_cq_##field); \
		return read_end(record, &timer, entries, record->real.cq.ops->field arguments); \
	}

CQ_READ(read, (cq, entries, room), size_t room)
CQ_READ(readfrom, (cq, entries, room, from), size_t room, fi_addr_t *from)
CQ_READ(sread, (cq, entries, room, condition, timeout), size_t room, const void *condition, int timeout)
CQ_READ(sreadfrom, (cq, entries, room, from, condition, timeout), size_t room, fi_addr_t *from,
	const void *condition, int timeout)

static void count_failure(const struct traced_fid *cq, const struct fi_cq_err_entry *entry)
/* clang-format on */
{
	struct pending_post post = { 0 };
	int cause = abs(entry->err); /* some providers give it a sign */
	uint64_t flags = entry->flags | (cause == FI_ECANCELED ? FI_MULTI_RECV : 0);
	bool known = pending_take(cq->pending, entry->op_context, flags, &post);
	struct qp_failure failure = { 0, post.bytes, cause, entry->prov_errno, post.kind, REQUEST_EXACT };

	if (cause == FI_ENOMSG) /* the answer to a peek */
		return;
	thread.counts->fabric_errors[MIN((unsigned)cause, ERRORS - 1)]++;
	if (known && post.kind != MESSAGE_RECV)
		count_sent(post.stats);
	if (known)
		qp_stats_fail(post.stats, cause == FI_ECANCELED ? NULL : &failure);
}

static ssize_t hook_readerr(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
	static struct timed_call timed = { "fi_cq_readerr" };
	const struct traced_fid *record = fid_record(cq);
	struct fabric_timer timer = fabric_enter(&timed);
	ssize_t rc = record->real.cq.ops->readerr(cq, entry, flags);

	fabric_leave(&timer, rc);
	if (rc > 0 && timer.timer.counts && record->pending)
		count_failure(record, entry);
	return rc;
}

const struct fi_ops_cq cq_hooks = {
	.read = hook_read,
	.readfrom = hook_readfrom,
	.readerr = hook_readerr,
	.sread = hook_sread,
	.sreadfrom = hook_sreadfrom,
};

static uint64_t hook_counter_read(struct fid_cntr *counter)
{
	struct data_timer timer = fabric_data_enter(CALL_fi_cntr_read);
	uint64_t value = fid_record(counter)->real.cntr.ops->read(counter);

	fabric_data_leave(&timer, 0);
	return value;
}

static int hook_counter_wait(struct fid_cntr *counter, uint64_t threshold, int timeout)
{
	struct data_timer timer = fabric_data_enter(CALL_fi_cntr_wait);
	int rc = fid_record(counter)->real.cntr.ops->wait(counter, threshold, timeout);

	fabric_data_leave(&timer, rc == -FI_ETIMEDOUT ? -FI_EAGAIN : rc);
	return rc;
}

const struct fi_ops_cntr counter_hooks = { .read = hook_counter_read, .wait = hook_counter_wait };
