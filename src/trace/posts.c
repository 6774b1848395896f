/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hooks for ibv_post_send(), ibv_post_recv() and ibv_post_srq_recv(). A post of one request,
 * timed or not, has a path of its own on which every instruction counts.
 */
#include "trace/objects.h"

static ALWAYS_INLINE bool is_signalled(const struct pair *pair, const struct ibv_send_wr *wr)
{
	return pair_signals(pair, wr->send_flags);
}

static uint64_t count_signalled(const struct pair *pair, const struct ibv_send_wr *wr)
{
	uint64_t count = 0;

	for (; wr; wr = wr->next)
		count += is_signalled(pair, wr);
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
		(refused) = !result ? NULL : told && told != (void *)&told ? told : (first);                 \
		result;                                                                                      \
	})

/* Any list, on any queue pair. @timed is where to record it, or NULL. */
static int send_list(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad,
		     struct pair *pair, struct trace_counts *timed)
{
	__auto_type real = pair ? pair->post_send : context_of(qp->context)->real.post_send;
	uint64_t signalled = pair ? count_signalled(pair, first) : 0;
	uint64_t number = signalled ? inflight_expect(&pair->send, signalled) : 0;
	struct ibv_send_wr *refused;

	for (struct ibv_send_wr *wr = first; timed && wr; wr = wr->next)
		count_message(timed, wr, 1);
	uint64_t posted = timed && signalled ? now_ticks() : 0;

	for (struct ibv_send_wr *wr = first; posted && wr; wr = wr->next)
		if (is_signalled(pair, wr))
			inflight_note(&pair->send, number++, wr->wr_id, posted);
	uint64_t began = timed ? data_begin() : 0;
	int rc = POST_LIST(real, qp, first, bad, refused);

	if (timed)
		data_end(timed, DATA_POST_SEND, began, rc);
	for (struct ibv_send_wr *wr = refused; timed && wr; wr = wr->next)
		count_message(timed, wr, -1);
	if (rc && pair)
		inflight_withdraw(&pair->send, count_signalled(pair, refused));
	return rc ? post_failed(DATA_POST_SEND, rc) : 0;
}

static COLD int one_refused(struct inflight *inflight, enum data_call call, int rc)
{
	inflight_withdraw(inflight, 1);
	return post_failed(call, rc);
}

/* A request that was refused is still the caller's. */
static COLD int timed_send_refused(const struct ibv_send_wr *wr, int rc)
{
	struct pair *pair = thread.posting.pair;

	data_end(thread.own, DATA_POST_SEND, thread.posting.began, true);
	count_message(thread.own, wr, -1);
	inflight_withdraw(&pair->send, is_signalled(pair, wr));
	return post_failed(DATA_POST_SEND, rc);
}

/* With @plain, tracer.plain is known to hold. */
static ALWAYS_INLINE int send_timed(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
				    struct pair *pair, struct trace_counts *counts, const bool plain)
{
	count_message(counts, wr, 1);
	thread.counts = NULL;
	thread.posting.pair = pair;
	if (is_signalled(pair, wr)) {
		uint64_t number = inflight_expect(&pair->send, 1);

		thread.posting.began = plain ? now_cycles() : now_ticks();
		inflight_note(&pair->send, number, wr->wr_id, thread.posting.began);
	} else {
		thread.posting.began = plain ? now_cycles() : now_ticks();
	}
	int rc = pair->post_send(qp, wr, bad);

	if (unlikely(rc))
		return timed_send_refused(wr, rc);
	if (plain)
		data_end_plain(DATA_POST_SEND, now_cycles() - thread.posting.began);
	else
		data_end(thread.own, DATA_POST_SEND, thread.posting.began, false);
	return 0;
}

static __attribute__((noinline)) int send_due(struct ibv_qp *qp, struct ibv_send_wr *wr,
					      struct ibv_send_wr **bad, struct pair *pair,
					      struct trace_counts *counts)
{
	return send_timed(qp, wr, bad, pair, counts, false);
}

static __attribute__((noinline)) int send_unusual(struct ibv_qp *qp, struct ibv_send_wr *wr,
						  struct ibv_send_wr **bad)
{
	struct trace_counts *counts = thread_counts();

	return send_list(qp, wr, bad, registry_find(&pairs, KEY(qp)),
			 counts && data_due(counts, DATA_POST_SEND) ? counts : NULL);
}

/* One request, from a thread that is being counted, to a queue pair that is first in its chain. */
#define IS_USUAL(pair, qp, wr)                                                                               \
	likely(entry_is(&(pair)->entry, KEY(qp)) && thread.counts && (wr) && !(wr)->next)

static int post_send_plain(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct pair *pair = registry_guess(&pairs, KEY(qp));

	if (!IS_USUAL(pair, qp, wr))
		return send_unusual(qp, wr, bad);
	data_due(thread.counts, DATA_POST_SEND);
	return send_timed(qp, wr, bad, pair, thread.counts, true);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct pair *pair = registry_guess(&pairs, KEY(qp));
	int rc;

	if (!IS_USUAL(pair, qp, wr))
		return send_unusual(qp, wr, bad);
	if (data_due(thread.counts, DATA_POST_SEND))
		return send_due(qp, wr, bad, pair, thread.counts);
	if (!is_signalled(pair, wr)) {
		rc = pair->post_send(qp, wr, bad);
		return unlikely(rc) ? post_failed(DATA_POST_SEND, rc) : rc;
	}
	inflight_expect(&pair->send, 1);
	rc = pair->post_send(qp, wr, bad);
	return unlikely(rc) ? one_refused(&pair->send, DATA_POST_SEND, rc) : rc;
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
	struct pair *pair = registry_find(&pairs, KEY(qp));
	struct trace_counts *counts = thread_counts();
	bool timed = counts && data_due(counts, DATA_POST_RECV);
	uint64_t number = pair ? inflight_expect(&pair->recv, count_receives(first)) : 0;
	uint64_t posted = timed && pair ? now_ticks() : 0;

	for (struct ibv_recv_wr *wr = first; posted && wr; wr = wr->next)
		inflight_note(&pair->recv, number++, wr->wr_id, posted);
	__auto_type real = pair ? pair->post_recv : context_of(qp->context)->real.post_recv;
	uint64_t began = timed ? data_begin() : 0;
	struct ibv_recv_wr *refused;
	int rc = POST_LIST(real, qp, first, bad, refused);

	if (timed)
		data_end(counts, DATA_POST_RECV, began, rc);
	if (rc && pair)
		inflight_withdraw(&pair->recv, count_receives(refused));
	return rc ? post_failed(DATA_POST_RECV, rc) : 0;
}

static __attribute__((noinline)) int recv_timed(struct ibv_qp *qp, struct ibv_recv_wr *wr,
						struct ibv_recv_wr **bad, struct pair *pair)
{
	uint64_t number = inflight_expect(&pair->recv, 1), began = data_begin();

	inflight_note(&pair->recv, number, wr->wr_id, began);
	int rc = pair->post_recv(qp, wr, bad);

	data_end(thread.own, DATA_POST_RECV, began, rc);
	return unlikely(rc) ? one_refused(&pair->recv, DATA_POST_RECV, rc) : rc;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct pair *pair = registry_guess(&pairs, KEY(qp));

	if (!IS_USUAL(pair, qp, wr))
		return recv_unusual(qp, wr, bad);
	if (data_due(thread.counts, DATA_POST_RECV))
		return recv_timed(qp, wr, bad, pair);
	inflight_expect(&pair->recv, 1);
	int rc = pair->post_recv(qp, wr, bad);

	return unlikely(rc) ? one_refused(&pair->recv, DATA_POST_RECV, rc) : rc;
}

/* A shared queue's receives complete in no set order, so they leave no note. */
static __attribute__((noinline)) int srq_timed(struct ibv_srq *srq, struct ibv_recv_wr *wr,
					       struct ibv_recv_wr **bad, const struct context *context)
{
	uint64_t began = data_begin();
	int rc = context->real.post_srq_recv(srq, wr, bad);

	data_end(thread.own, DATA_POST_SRQ_RECV, began, rc);
	return unlikely(rc) ? post_failed(DATA_POST_SRQ_RECV, rc) : rc;
}

static ALWAYS_INLINE int srq_post(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
				  struct trace_counts *counts)
{
	const struct context *context = context_of(srq->context);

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
