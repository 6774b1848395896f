/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hooks for ibv_post_send(), ibv_post_recv() and ibv_post_srq_recv(). A post of one request,
 * timed or not, has a path of its own on which every instruction counts.
 */
#include "trace/posts.h"

/* Before the post: once a request is in flight, the thread that gets its completion may free it. */
static ALWAYS_INLINE uint32_t bytes_of(const struct ibv_sge *list, int count)
{
	uint32_t bytes = 0;

	for (int i = 0; i < count; i++)
		bytes += list[i].length;
	return bytes;
}

static ALWAYS_INLINE struct post_stamp send_request(const struct ibv_send_wr *wr, uint32_t bytes,
						    uint64_t ticks)
{
	return (struct post_stamp){ 0, wr->wr_id, ticks, bytes, wr->opcode % MESSAGE_RECV };
}

static ALWAYS_INLINE struct post_stamp recv_request(const struct ibv_recv_wr *wr, uint64_t ticks)
{
	return (struct post_stamp){ 0, wr->wr_id, ticks, bytes_of(wr->sg_list, wr->num_sge), MESSAGE_RECV };
}

struct list_sum {
	uint64_t requests, bytes;
};

/* Counts each message as @change in @timed, unless that is NULL. */
static struct list_sum sum_sends(const struct traced_qp *tqp, const struct ibv_send_wr *wr,
				 struct trace_counts *timed, int change)
{
	struct list_sum sum = { 0 };

	for (; wr; wr = wr->next) {
		uint32_t bytes = bytes_of(wr->sg_list, wr->num_sge);

		sum.requests += tqp ? request_word(tqp, wr->send_flags) : 0;
		sum.bytes += bytes;
		if (timed)
			message_count(timed, wr->opcode % MESSAGE_RECV, bytes, change);
	}
	return sum;
}

static void stamp_sends(struct traced_qp *tqp, const struct ibv_send_wr *wr, uint64_t word)
{
	uint64_t posted = now_ticks();

	for (; wr; wr = wr->next) {
		uint64_t increment = request_word(tqp, wr->send_flags);

		send_stamp(tqp, word, increment,
			   send_request(wr, bytes_of(wr->sg_list, wr->num_sge), posted));
		word += increment;
	}
}

/* Where to count a post. One that libfabric makes, in whichever thread, has been counted as its own. */
static struct trace_counts *counts_for(const struct traced_qp *tqp)
{
	return tqp && tqp->under_libfabric ? NULL : thread_counts();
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

/* Any list, on any QP. @timed is where to record it, or NULL. */
static int send_list(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad,
		     struct traced_qp *tqp, struct trace_counts *timed)
{
	__auto_type real = tqp ? tqp->post_send : context_of(qp->context)->real.post_send;
	struct list_sum sum = sum_sends(tqp, first, timed, 1);
	uint64_t word = tqp ? inflight_expect(&tqp->send, sum.requests, sum.bytes) : 0;
	struct ibv_send_wr *refused;

	if (timed && tqp)
		stamp_sends(tqp, first, word);
	uint64_t began = timed ? data_begin() : 0;
	int rc = POST_LIST(real, qp, first, bad, refused);

	if (timed)
		data_end(timed, DATA_POST_SEND, began, rc);
	if (!rc)
		return 0;
	sum = sum_sends(tqp, refused, timed, -1);
	if (tqp)
		inflight_cancel(&tqp->send, sum.requests, sum.bytes);
	return post_failed(DATA_POST_SEND, rc);
}

static __attribute__((noinline)) int send_unusual(struct ibv_qp *qp, struct ibv_send_wr *wr,
						  struct ibv_send_wr **bad)
{
	struct traced_qp *tqp = registry_find(&traced_qps, KEY(qp));
	struct trace_counts *counts = counts_for(tqp);

	return send_list(qp, wr, bad, tqp, counts && data_due(counts, DATA_POST_SEND) ? counts : NULL);
}

/* A request that was refused is still the caller's. */
static COLD int send_refused(struct traced_qp *tqp, int rc)
{
	const struct ibv_send_wr *wr = thread.posting.wr;

	inflight_cancel(&tqp->send, request_word(tqp, wr->send_flags), wr->sg_list->length);
	return post_failed(DATA_POST_SEND, rc);
}

static COLD int timed_send_refused(int rc)
{
	const struct ibv_send_wr *wr = thread.posting.wr;

	data_end(thread.own, DATA_POST_SEND, thread.posting.began, true);
	message_count(thread.own, wr->opcode % MESSAGE_RECV, wr->sg_list->length, -1);
	return send_refused(thread.posting.tqp, rc);
}

/* With @plain, tracer.plain is known to hold. */
static ALWAYS_INLINE int send_timed(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
				    struct traced_qp *tqp, const bool plain)
{
	thread.posting.began = plain ? now_cycles() : now_ticks();
	struct post_stamp request = send_request(wr, wr->sg_list->length, thread.posting.began);
	uint64_t increment = request_word(tqp, wr->send_flags);

	thread.counts = NULL;
	thread.posting.tqp = tqp;
	thread.posting.wr = wr;
	send_stamp(tqp, inflight_expect(&tqp->send, increment, request.bytes), increment, request);
	message_count(thread.own, request.kind, request.bytes, 1);
	int rc = tqp->post_send(qp, wr, bad);

	if (unlikely(rc))
		return timed_send_refused(rc);
	if (plain)
		data_end_plain(DATA_POST_SEND, now_cycles() - thread.posting.began);
	else
		data_end(thread.own, DATA_POST_SEND, thread.posting.began, false);
	return 0;
}

static __attribute__((noinline)) int send_due(struct ibv_qp *qp, struct ibv_send_wr *wr,
					      struct ibv_send_wr **bad, struct traced_qp *tqp)
{
	if (unlikely(!thread.counts))
		return send_list(qp, wr, bad, tqp, data_claim_slowly(DATA_POST_SEND));
	return send_timed(qp, wr, bad, tqp, false);
}

/* One request, to a QP that is first in its chain. */
#define IS_USUAL(tqp, qp, wr) (likely((tqp)->usual_key == KEY(qp)) && likely(wr) && likely(!(wr)->next))

static int post_send_plain(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct traced_qp *tqp = registry_guess(&traced_qps, KEY(qp));

	if (!IS_USUAL(tqp, qp, wr) || unlikely(wr->num_sge != 1) || unlikely(!thread.counts))
		return send_unusual(qp, wr, bad);
	data_due(thread.counts, DATA_POST_SEND);
	return send_timed(qp, wr, bad, tqp, true);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct traced_qp *tqp = registry_guess(&traced_qps, KEY(qp));

	if (!IS_USUAL(tqp, qp, wr) || unlikely(wr->num_sge != 1))
		return send_unusual(qp, wr, bad);
	if (unlikely(data_seems_due(DATA_POST_SEND)))
		return send_due(qp, wr, bad, tqp);
	thread.posting.wr = wr;
	inflight_expect(&tqp->send, request_word(tqp, wr->send_flags), wr->sg_list->length);
	int rc = tqp->post_send(qp, wr, bad);

	return unlikely(rc) ? send_refused(tqp, rc) : as_it_is(rc);
}

static uint64_t sum_receives(const struct ibv_recv_wr *wr)
{
	uint64_t requests = 0;

	for (; wr; wr = wr->next)
		requests += SIGNALLED_REQUEST;
	return requests;
}

static __attribute__((noinline)) int recv_unusual(struct ibv_qp *qp, struct ibv_recv_wr *first,
						  struct ibv_recv_wr **bad)
{
	struct traced_qp *tqp = registry_find(&traced_qps, KEY(qp));
	struct trace_counts *counts = counts_for(tqp);
	bool timed = counts && data_due(counts, DATA_POST_RECV);
	uint64_t word = tqp ? inflight_expect(&tqp->recv, sum_receives(first), 0) : 0;
	uint64_t posted = timed && tqp ? now_ticks() : 0;

	for (struct ibv_recv_wr *wr = first; posted && wr; wr = wr->next, word += ONE_NUMBER)
		inflight_stamp(&tqp->recv, word, recv_request(wr, posted));
	__auto_type real = tqp ? tqp->post_recv : context_of(qp->context)->real.post_recv;
	uint64_t began = timed ? data_begin() : 0;
	struct ibv_recv_wr *refused;
	int rc = POST_LIST(real, qp, first, bad, refused);

	if (timed)
		data_end(counts, DATA_POST_RECV, began, rc);
	if (rc && tqp)
		inflight_cancel(&tqp->recv, sum_receives(refused), 0);
	return rc ? post_failed(DATA_POST_RECV, rc) : 0;
}

static COLD int recv_refused(struct traced_qp *tqp, int rc)
{
	inflight_cancel(&tqp->recv, SIGNALLED_REQUEST, 0);
	return post_failed(DATA_POST_RECV, rc);
}

static __attribute__((noinline)) int recv_timed(struct ibv_qp *qp, struct ibv_recv_wr *wr,
						struct ibv_recv_wr **bad, struct traced_qp *tqp)
{
	uint64_t word = inflight_expect(&tqp->recv, SIGNALLED_REQUEST, 0), began = data_begin();

	inflight_stamp(&tqp->recv, word, recv_request(wr, began));
	int rc = tqp->post_recv(qp, wr, bad);

	data_end(thread.own, DATA_POST_RECV, began, rc);
	return unlikely(rc) ? recv_refused(tqp, rc) : rc;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct traced_qp *tqp = registry_guess(&traced_qps, KEY(qp));

	if (!IS_USUAL(tqp, qp, wr) || unlikely(!thread.counts))
		return recv_unusual(qp, wr, bad);
	if (data_due(thread.counts, DATA_POST_RECV))
		return recv_timed(qp, wr, bad, tqp);
	inflight_expect(&tqp->recv, SIGNALLED_REQUEST, 0);
	int rc = tqp->post_recv(qp, wr, bad);

	return unlikely(rc) ? recv_refused(tqp, rc) : rc;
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
