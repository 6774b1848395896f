/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs data path: the loops' instance for this transport. */
#include "loop/loops.h"
#include "transport/verbs/cq.h"
#include "transport/verbs/verbs.h"

#include <string.h>

static COLD int post_failed(struct worker *worker, int cause)
{
	return fail(&worker->error, "post", NULL, "the device refused a request: %s",
		    strerror(verbs_errno(cause)));
}

static ALWAYS_INLINE void build_one(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr, const enum op op,
				    const bool inlined, const enum addressing addressing)
{
	const struct verbs_queue *queue = (struct verbs_queue *)(uintptr_t)wr->wr_id;

	qp->wr_flags = wr->send_flags;
	if (op == OP_SEND)
		ibv_wr_send(qp);
	else if (op == OP_SEND_IMM)
		ibv_wr_send_imm(qp, wr->imm_data);
	else if (op == OP_WRITE)
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else if (op == OP_WRITE_IMM)
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
	else if (op == OP_READ)
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else if (op == OP_FETCH_ADD)
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
	else
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
	if (addressing == TO_AH && op_is_send(op))
		ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	else if (addressing == TO_AH)
		ibv_wr_set_ud_addr(qp, queue->ah, queue->remote_qpn, queue->remote_qkey);
	else if (addressing == TO_SRQ)
		ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
	if (inlined)
		ibv_wr_set_inline_data(qp, (void *)(uintptr_t)wr->sg_list->addr, wr->sg_list->length);
	else
		ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
}

static ALWAYS_INLINE int build_all(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr,
				   const struct ibv_send_wr *end, const enum op op, const bool inlined,
				   const enum addressing addressing)
{
	int cause;

	do {
		ibv_wr_start(qp);
		do
			build_one(qp, wr, op, inlined, addressing);
		while (unlikely(wr++->next));
		cause = ibv_wr_complete(qp);
	} while (likely(!cause) && wr < end);
	return cause;
}

/* One jump picks the variant for a whole run of requests. */
static int post_by_builder(struct ibv_qp_ex *qp, uint32_t variant, const struct ibv_send_wr *wr,
			   const struct ibv_send_wr *end)
{
#define VARIANT(op, inlined, addressing)                                                                     \
	case REQUEST_VARIANT(op, inlined, addressing):                                                       \
		return build_all(qp, wr, end, op, inlined, addressing)
#define EITHER_WAY(op, addressing)                                                                           \
	VARIANT(op, false, addressing);                                                                      \
	VARIANT(op, true, addressing)
#define CONNECTED(addressing)                                                                                \
	EITHER_WAY(OP_SEND, addressing);                                                                     \
	EITHER_WAY(OP_SEND_IMM, addressing);                                                                 \
	EITHER_WAY(OP_WRITE, addressing);                                                                    \
	EITHER_WAY(OP_WRITE_IMM, addressing);                                                                \
	VARIANT(OP_READ, false, addressing);                                                                 \
	VARIANT(OP_FETCH_ADD, false, addressing);                                                            \
	VARIANT(OP_CMP_SWAP, false, addressing)

	switch (variant) {
		CONNECTED(TO_PEER);
		CONNECTED(TO_SRQ);
		EITHER_WAY(OP_SEND, TO_AH);
		EITHER_WAY(OP_SEND_IMM, TO_AH);
		VARIANT(OP_WRITE, false, TO_AH);
		VARIANT(OP_WRITE_IMM, false, TO_AH);
		VARIANT(OP_READ, false, TO_AH);
	default:
		return EINVAL;
	}
}

static ALWAYS_INLINE int post_range(struct verbs_worker *worker, struct verbs_queue *queue,
				    struct ibv_send_wr *wr, const struct ibv_send_wr *end)
{
	const size_t batch = worker->base.cfg.batch;
	struct ibv_qp *qp = queue->conn.qp;
	struct ibv_send_wr *bad;
	int cause;

	if (queue->builder)
		return post_by_builder(queue->builder, worker->variant, wr, end);
	do
		cause = ibv_post_send(qp, wr, &bad);
	while (likely(!cause) && (wr += batch) < end);
	return cause;
}

/* A phase can end anywhere in the ring, so its last request is made signalled for this one post. */
static __attribute__((noinline)) int post_tail(struct verbs_worker *worker, struct verbs_queue *queue,
					       struct ibv_send_wr *wr, struct ibv_send_wr *end)
{
	struct ibv_send_wr *last = end - 1, *next = last->next;
	unsigned flags = last->send_flags;

	last->send_flags |= IBV_SEND_SIGNALED;
	last->next = NULL;
	int cause = post_range(worker, queue, wr, end);

	last->send_flags = flags;
	last->next = next;
	return cause;
}

/* As many of @count as the receiver has room for, in whole batches. */
static __attribute__((noinline)) uint32_t spend_credits(const struct verbs_worker *worker,
							struct verbs_queue *queue, uint32_t count)
{
	uint32_t granted = le32toh(__atomic_load_n(&queue->credits->granted, __ATOMIC_RELAXED));
	uint32_t room = worker->credit_window - (queue->sent - granted);

	if (room < count)
		count = worker->base.cfg.batch == 1 ? room : 0;
	queue->sent += count;
	return count;
}

static ALWAYS_INLINE int backend_post(struct worker *base, struct queue *queue, uint32_t count, bool last)
{
	struct verbs_worker *worker = verbs_worker(base);
	struct ibv_send_wr *wr = verbs_queue(queue)->ring + queue->cursor;

	if (unlikely(base->cfg.credited)) {
		uint32_t wanted = base->cfg.batch == 1 ? count : MIN(count, base->cfg.batch);
		uint32_t allowed = spend_credits(worker, verbs_queue(queue), wanted);

		if (!allowed)
			return 0;
		last &= allowed == count;
		count = allowed;
	}
	if (unlikely(base->cfg.varies) && verbs_vary_sends(worker, verbs_queue(queue), count))
		return -1;
	int cause = unlikely(last) ? post_tail(worker, verbs_queue(queue), wr, wr + count)
				   : post_range(worker, verbs_queue(queue), wr, wr + count);

	return unlikely(cause) ? post_failed(base, cause) : (int)count;
}

static ALWAYS_INLINE int backend_post_one(struct worker *worker, struct queue *base, uint32_t cursor)
{
	const struct verbs_queue *queue = verbs_queue(base);
	struct ibv_send_wr *wr = queue->ring + cursor, *bad;
	int cause = queue->builder
			    ? post_by_builder(queue->builder, verbs_worker(worker)->variant, wr, wr + 1)
			    : ibv_post_send(queue->conn.qp, wr, &bad);

	return unlikely(cause) ? post_failed(worker, cause) : 1;
}

static ALWAYS_INLINE bool backend_posts_at_once(const struct worker *worker)
{
	(void)worker;
	return false;
}

static ALWAYS_INLINE bool backend_lands_unpolled(void)
{
	return true;
}

static int post_spare(struct worker *worker, struct verbs_queue *queue, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;
	int cause = ibv_post_send(queue->conn.qp, wr, &bad);

	return cause ? post_failed(worker, cause) : 0;
}

static __attribute__((noinline)) int grant_credits(struct verbs_worker *worker, struct verbs_queue *queue)
{
	uint32_t received = (uint32_t)queue->base.received;

	if (queue->crediting || received - le32toh(queue->credits->announced) < worker->credit_step)
		return 0;
	queue->crediting = true;
	queue->credits->announced = htole32(received);
	return post_spare(&worker->base, queue, &queue->credit_request);
}

static ALWAYS_INLINE int replenish(struct worker *base, struct queue *queue, struct receives *receives)
{
	struct verbs_worker *worker = verbs_worker(base);
	struct ibv_recv_wr *bad;

	if (++receives->used < receives->batch)
		return 0;
	receives->used = 0;
	if (unlikely(base->cfg.varies) && !worker->srq)
		verbs_vary_receives(worker, verbs_queue(queue), receives->chain);
	int cause = receives->srq ? ibv_post_srq_recv(receives->srq, receives->chain, &bad)
				  : ibv_post_recv(verbs_queue(queue)->conn.qp, receives->chain, &bad);

	return unlikely(cause) ? post_failed(base, cause) : 0;
}

static ALWAYS_INLINE int backend_replenish(struct worker *base, struct queue *queue)
{
	return replenish(base, queue, verbs_queue(queue)->data_receives);
}

static COLD int completion_failed(struct worker *worker, const struct ibv_wc *wc)
{
	const char *remedy = NULL;

	if (wc->status == IBV_WC_RETRY_EXC_ERR)
		remedy = "the peer did not answer: check that RDMA packets of this MTU pass both ways";
	return fail(&worker->error, "completion", remedy,
		    "a request ended with '%s' (status %d, vendor code %#x)", ibv_wc_status_str(wc->status),
		    wc->status, wc->vendor_err);
}

static ALWAYS_INLINE int take_receive(struct verbs_worker *worker, const struct ibv_wc *wc, bool streaming)
{
	struct verbs_queue *queue = verbs_receiver(worker, wc);

	if (unlikely(wc->byte_len == worker->empty_bytes && wc->opcode == IBV_WC_RECV)) {
		uint32_t word = wc->wc_flags & IBV_WC_WITH_IMM ? be32toh(wc->imm_data) : 0;

		if (worker_on_sync(&worker->base, &queue->base, word))
			return -1;
		return replenish(&worker->base, &queue->base, queue->receives);
	}
	if (unlikely(worker_on_receive(&worker->base, &queue->base, &wc->wr_id)))
		return -1;
	if (!streaming)
		return 0;
	if (unlikely(backend_replenish(&worker->base, &queue->base)))
		return -1;
	return unlikely(worker->base.cfg.credited) ? grant_credits(worker, queue) : 0;
}

static __attribute__((noinline)) int take_spare(struct verbs_worker *worker, uint64_t id)
{
	struct verbs_queue *queue = (struct verbs_queue *)(uintptr_t)(id & ~(uint64_t)TAG_MASK);

	if (id & TAG_SYNC) {
		queue->base.sync_inflight = false;
		return 0;
	}
	queue->crediting = false;
	return grant_credits(worker, queue);
}

/* Each field of an extended CQ costs a call, so this reads only those that take_receive() will look at. */
static ALWAYS_INLINE void read_receive(const struct verbs_worker *worker, struct ibv_cq_ex *cq,
				       struct ibv_wc *wc)
{
	wc->opcode = IBV_WC_RECV;
	wc->byte_len = ibv_wc_read_byte_len(cq);
	if (unlikely(worker->by_number))
		wc->qp_num = ibv_wc_read_qp_num(cq);
	if (likely(wc->byte_len != worker->empty_bytes))
		return;
	wc->opcode = ibv_wc_read_opcode(cq);
	wc->wc_flags = ibv_wc_read_wc_flags(cq);
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		wc->imm_data = ibv_wc_read_imm_data(cq);
}

/* ibv_poll_cq() for the extended CQ. The poll ends before any repost, so that the CQ has room for it. */
static ALWAYS_INLINE int poll_extended(const struct verbs_worker *worker, int most, struct ibv_wc *wc)
{
	struct ibv_cq_ex *cq = worker->cq_ex;
	int status = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), found = 0;

	if (status)
		return status == ENOENT ? 0 : -1;
	do {
		wc->wr_id = cq->wr_id;
		wc->status = cq->status;
		wc->opcode = IBV_WC_SEND;
		if (unlikely(cq->status != IBV_WC_SUCCESS))
			wc->vendor_err = ibv_wc_read_vendor_err(cq);
		else if ((cq->wr_id & TAG_MASK) == TAG_RECEIVE)
			read_receive(worker, cq, wc);
		wc++;
	} while (++found < most && !(status = ibv_next_poll(cq)));
	ibv_end_poll(cq);
	return likely(!status || status == ENOENT) ? found : -1;
}

static ALWAYS_INLINE int backend_poll(struct worker *base, bool streaming)
{
	struct verbs_worker *worker = verbs_worker(base);
	struct ibv_wc one, *completions = streaming ? worker->completions : &one;
	/* A ping-pong takes one at a time, so that it never looks for a second before acting on the first. */
	int most = streaming ? worker->poll_batch : 1;
	int found = worker->cq_ex ? poll_extended(worker, most, completions)
				  : ibv_poll_cq(worker->cq, most, completions);

	if (unlikely(found < 0))
		return fail(&base->error, "device", NULL, "cannot poll the completion queue");
	if (!found)
		return 0;
	for (const struct ibv_wc *wc = completions; wc < completions + (streaming ? found : 1); wc++) {
		if (unlikely(wc->status != IBV_WC_SUCCESS))
			return completion_failed(base, wc);
		if (wc->opcode & IBV_WC_RECV) {
			if (unlikely(take_receive(worker, wc, streaming)))
				return -1;
		} else if (likely(!(wc->wr_id & TAG_MASK))) {
			if (unlikely(worker_on_completion(base, (struct queue *)(uintptr_t)wc->wr_id,
							  streaming)))
				return -1;
		} else if (take_spare(worker, wc->wr_id)) {
			return -1;
		}
	}
	return streaming ? found : 1;
}

static int post_sync(struct worker *worker, struct queue *base, uint32_t word)
{
	struct verbs_queue *queue = verbs_queue(base);
	struct ibv_send_wr wr = {
		.wr_id = (uintptr_t)queue | TAG_SYNC,
		.opcode = worker->cfg.counts_syncs ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htobe32(word),
		.qp_type.xrc.remote_srqn = queue->remote_srqn,
		.wr.ud = { queue->ah, queue->remote_qpn, queue->remote_qkey },
	};

	return post_spare(worker, queue, &wr) ? -1 : 1;
}

static int post_fetch_add(struct worker *worker, struct queue *base, uint64_t address, uint64_t amount)
{
	struct verbs_queue *queue = verbs_queue(base);
	struct ibv_sge entry = { (uintptr_t)base->source, ATOMIC_BYTES, queue->regions->source->lkey };
	struct ibv_send_wr wr = {
		.wr_id = (uintptr_t)queue | TAG_SYNC,
		.sg_list = &entry,
		.num_sge = 1,
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.atomic = { .remote_addr = address, .compare_add = amount, .rkey = *queue->remote_keys },
	};

	base->sync_inflight = true;
	return post_spare(worker, queue, &wr);
}

/* Drain, arm, drain again: after arming it returns at once, and sleeps only if the next poll is empty too. */
static int sleep_on_channel(struct worker *base, int timeout_ms)
{
	struct verbs_worker *worker = verbs_worker(base);

	if (!worker->armed) {
		worker->armed = true;
		return cq_arm(worker->cq, &base->error);
	}
	int readable = worker_wait_for(base, worker->channel->fd, timeout_ms);

	if (readable <= 0)
		return readable;
	int taken = cq_take_event(worker->channel, &base->error);

	worker->armed = taken <= 0;
	return MIN(taken, 0);
}

const struct transport verbs_transport = {
	.version = RDMAMETER_VERSION,
	.worker_bytes = sizeof(struct verbs_worker),
	.queue_bytes = sizeof(struct verbs_queue),
	.loops = LOOPS(post_sync, sleep_on_channel),
	.open_device = verbs_open_device,
	.describe_device = verbs_describe_device,
	.check_device = verbs_check_device,
	.explain = verbs_explain,
	.close_device = verbs_close_device,
	.open = verbs_open,
	.describe = verbs_describe,
	.connect = verbs_connect,
	.arm = verbs_arm,
	.post_fetch_add = post_fetch_add,
	.report = verbs_report,
	.close = verbs_close,
};
