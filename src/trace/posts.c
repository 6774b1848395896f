/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hooks for ibv_post_send(), ibv_post_recv() and ibv_post_srq_recv(). A post of one request,
 * timed or not, has a path of its own on which every instruction counts.
 */
#include "trace/posts.h"

static ALWAYS_INLINE bool is_signalled(const struct traced_qp *tqp, const struct ibv_send_wr *wr)
{
	return qp_signals(tqp, wr->send_flags);
}

static uint64_t count_signalled(const struct traced_qp *tqp, const struct ibv_send_wr *wr)
{
	uint64_t count = 0;

	for (; wr; wr = wr->next)
		count += is_signalled(tqp, wr);
	return count;
}

/* Before the post: once a request is in flight, the thread that gets its completion may free it. */
static ALWAYS_INLINE void count_message(struct trace_counts *counts, const struct ibv_send_wr *wr, int change)
{
	uint32_t bytes = 0;

	if (likely(wr->num_sge == 1))
		bytes = wr->sg_list->length;
	else
		for (int i = 0; i < wr->num_sge; i++)
			bytes += wr->sg_list[i].length;
	message_count(counts, wr->opcode % MESSAGE_RECV, bytes, change);
}

/* Posts a list, and sets @refused to the first request that was not taken. A provider may not say. */
#define POST_LIST(real, qp, first, bad, refused)                                                             \
	__extension__({                                                                                      \
		__typeof__(first) told = (void *)&told;                                                      \
		int result = (real)(qp, first, (bad) ? &told : NULL);                                        \
		if ((bad) && told != (void *)&told)                                                          \
			*(bad) = told;                                                                       \
		(refused) = NULL;                                                                            \
		if (result)                                                                                  \
			(refused) = told && told != (void *)&told ? told : (first);                          \
		result;                                                                                      \
	})

/* Any list, on any queue pair. @timed is where to record it, or NULL. */
static int send_list(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad,
		     struct traced_qp *tqp, struct trace_counts *timed)
{
	__auto_type real = tqp ? tqp->post_send : context_of(qp->context)->real.post_send;
	uint64_t signalled = tqp ? count_signalled(tqp, first) : 0;
	uint64_t number = signalled ? inflight_expect(&tqp->send, signalled) : 0;
	struct ibv_send_wr *refused;

	for (struct ibv_send_wr *wr = first; timed && wr; wr = wr->next)
		count_message(timed, wr, 1);
	uint64_t posted = timed && signalled ? now_ticks() : 0;

	for (struct ibv_send_wr *wr = first; posted && wr; wr = wr->next)
		if (is_signalled(tqp, wr))
			inflight_stamp(&tqp->send, number++, wr->wr_id, posted);
	uint64_t began = timed ? data_begin() : 0;
	int rc = POST_LIST(real, qp, first, bad, refused);

	if (timed)
		data_end(timed, DATA_POST_SEND, began, rc);
	for (struct ibv_send_wr *wr = refused; timed && wr; wr = wr->next)
		count_message(timed, wr, -1);
	if (rc && tqp)
		inflight_cancel(&tqp->send, count_signalled(tqp, refused));
	return rc ? post_failed(DATA_POST_SEND, rc) : 0;
}

static COLD int one_refused(struct inflight *inflight, enum data_call call, int rc)
{
	inflight_cancel(inflight, 1);
	return post_failed(call, rc);
}

/* A request that was refused is still the caller's. */
static COLD int timed_send_refused(const struct ibv_send_wr *wr, int rc)
{
	struct traced_qp *tqp = thread.posting.tqp;

	data_end(thread.own, DATA_POST_SEND, thread.posting.began, true);
	count_message(thread.own, wr, -1);
	inflight_cancel(&tqp->send, is_signalled(tqp, wr));
	return post_failed(DATA_POST_SEND, rc);
}

/* With @plain, tracer.plain is known to hold. */
static ALWAYS_INLINE int send_timed(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
				    struct traced_qp *tqp, struct trace_counts *counts, const bool plain)
{
	count_message(counts, wr, 1);
	thread.counts = NULL;
	thread.posting.tqp = tqp;
	if (is_signalled(tqp, wr)) {
		uint64_t number = inflight_expect(&tqp->send, 1);

		thread.posting.began = plain ? now_cycles() : now_ticks();
		inflight_stamp(&tqp->send, number, wr->wr_id, thread.posting.began);
	} else {
		thread.posting.began = plain ? now_cycles() : now_ticks();
	}
	int rc = tqp->post_send(qp, wr, bad);

	if (unlikely(rc))
		return timed_send_refused(wr, rc);
	if (plain)
		data_end_plain(DATA_POST_SEND, now_cycles() - thread.posting.began);
	else
		data_end(thread.own, DATA_POST_SEND, thread.posting.began, false);
	return 0;
}

static __attribute__((noinline)) int send_due(struct ibv_qp *qp, struct ibv_send_wr *wr,
					      struct ibv_send_wr **bad, struct traced_qp *tqp,
					      struct trace_counts *counts)
{
	return send_timed(qp, wr, bad, tqp, counts, false);
}

static __attribute__((noinline)) int send_unusual(struct ibv_qp *qp, struct ibv_send_wr *wr,
						  struct ibv_send_wr **bad)
{
	struct trace_counts *counts = thread_counts();

	return send_list(qp, wr, bad, registry_find(&traced_qps, KEY(qp)),
			 counts && data_due(counts, DATA_POST_SEND) ? counts : NULL);
}

/* One request, from a thread that is being counted, to a queue pair that is first in its chain. */
#define IS_USUAL(tqp, qp, wr) likely(entry_is(&(tqp)->entry, KEY(qp)) && thread.counts && (wr) && !(wr)->next)

static int post_send_plain(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct traced_qp *tqp = registry_guess(&traced_qps, KEY(qp));

	if (!IS_USUAL(tqp, qp, wr))
		return send_unusual(qp, wr, bad);
	data_due(thread.counts, DATA_POST_SEND);
	return send_timed(qp, wr, bad, tqp, thread.counts, true);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct traced_qp *tqp = registry_guess(&traced_qps, KEY(qp));
	int rc;

	if (!IS_USUAL(tqp, qp, wr))
		return send_unusual(qp, wr, bad);
	if (data_due(thread.counts, DATA_POST_SEND))
		return send_due(qp, wr, bad, tqp, thread.counts);
	if (!is_signalled(tqp, wr)) {
		rc = tqp->post_send(qp, wr, bad);
		return unlikely(rc) ? post_failed(DATA_POST_SEND, rc) : rc;
	}
	inflight_expect(&tqp->send, 1);
	rc = tqp->post_send(qp, wr, bad);
	return unlikely(rc) ? one_refused(&tqp->send, DATA_POST_SEND, rc) : rc;
}

static uint64_t count_receives(const struct ibv_recv_wr *wr)
{
	uint64_t count = 0;

	for (; wr; wr = wr->next)
		count++;
	return count;
}

static __attribute__((noinline)) int recv_unusual(struct ibv_qp *qp, struct ibv_recv_wr *first,
						  struct ibv_recv_wr **bad)
{
	struct traced_qp *tqp = registry_find(&traced_qps, KEY(qp));
	struct trace_counts *counts = thread_counts();
	bool timed = counts && data_due(counts, DATA_POST_RECV);
	uint64_t number = tqp ? inflight_expect(&tqp->recv, count_receives(first)) : 0;
	uint64_t posted = timed && tqp ? now_ticks() : 0;

	for (struct ibv_recv_wr *wr = first; posted && wr; wr = wr->next)
		inflight_stamp(&tqp->recv, number++, wr->wr_id, posted);
	__auto_type real = tqp ? tqp->post_recv : context_of(qp->context)->real.post_recv;
	uint64_t began = timed ? data_begin() : 0;
	struct ibv_recv_wr *refused;
	int rc = POST_LIST(real, qp, first, bad, refused);

	if (timed)
		data_end(counts, DATA_POST_RECV, began, rc);
	if (rc && tqp)
		inflight_cancel(&tqp->recv, count_receives(refused));
	return rc ? post_failed(DATA_POST_RECV, rc) : 0;
}

static __attribute__((noinline)) int recv_timed(struct ibv_qp *qp, struct ibv_recv_wr *wr,
						struct ibv_recv_wr **bad, struct traced_qp *tqp)
{
	uint64_t number = inflight_expect(&tqp->recv, 1), began = data_begin();

	inflight_stamp(&tqp->recv, number, wr->wr_id, began);
	int rc = tqp->post_recv(qp, wr, bad);

	data_end(thread.own, DATA_POST_RECV, began, rc);
	return unlikely(rc) ? one_refused(&tqp->recv, DATA_POST_RECV, rc) : rc;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct traced_qp *tqp = registry_guess(&traced_qps, KEY(qp));

	if (!IS_USUAL(tqp, qp, wr))
		return recv_unusual(qp, wr, bad);
	if (data_due(thread.counts, DATA_POST_RECV))
		return recv_timed(qp, wr, bad, tqp);
	inflight_expect(&tqp->recv, 1);
	int rc = tqp->post_recv(qp, wr, bad);

	return unlikely(rc) ? one_refused(&tqp->recv, DATA_POST_RECV, rc) : rc;
}

/* An SRQ's receives complete in no set order, so they leave no stamp. */
static __attribute__((noinline)) int srq_timed(struct ibv_srq *srq, struct ibv_recv_wr *wr,
					       struct ibv_recv_wr **bad, const struct traced_context *context)
{
	uint64_t began = data_begin();
	int rc = context->real.post_srq_recv(srq, wr, bad);

	data_end(thread.own, DATA_POST_SRQ_RECV, began, rc);
	return unlikely(rc) ? post_failed(DATA_POST_SRQ_RECV, rc) : rc;
}

static ALWAYS_INLINE int srq_post(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
				  struct trace_counts *counts)
{
	const struct traced_context *context = context_of(srq->context);

	if (counts && data_due(counts, DATA_POST_SRQ_RECV))
		return srq_timed(srq, wr, bad, context);
	int rc = context->real.post_srq_recv(srq, wr, bad);

	return unlikely(rc) ? post_failed(DATA_POST_SRQ_RECV, rc) : rc;
}

static COLD int srq_unusual(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return srq_post(srq, wr, bad, thread_counts());
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return likely(thread.counts) ? srq_post(srq, wr, bad, thread.counts) : srq_unusual(srq, wr, bad);
}

void hook_posts(struct ibv_context_ops *ops, struct ibv_context_ops *real,
		const struct ibv_context_ops *before)
{
	HOOK(ops, real, before, post_send, tracer.plain ? post_send_plain : post_send);
	HOOK(ops, real, before, post_recv, post_recv);
	HOOK(ops, real, before, post_srq_recv, post_srq_recv);
}
