/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds every work request before the clock starts. */
#include "loop/walk.h"
#include "transport/verbs/verbs.h"

static void build_receives(struct verbs_worker *worker, struct verbs_queue *queue, size_t first)
{
	const struct test_config *cfg = &worker->base.cfg;
	bool has_payload = cfg->peer_sends && op_is_send(cfg->op);
	bool has_buffer = has_payload || uses_datagrams(worker);
	/* Broadcom's hardware needs an entry in each receive. bnxt_re adds one, but not on an SRQ. */
	bool needs_entry = worker->srq && verbs_device(worker)->attr.vendor_id == VENDOR_BROADCOM;
	uint32_t payload_bytes = has_payload ? MAX(cfg->largest_bytes, FIRST_DATAGRAM_BYTES) : 0;

	queue->receives->chain = &worker->receive_requests[first];
	for (uint32_t i = 0; i < cfg->recv_batch; i++) {
		struct ibv_recv_wr *request = &worker->receive_requests[first + i];

		*request = (struct ibv_recv_wr){ .wr_id = (uintptr_t)queue + TAG_RECEIVE,
						 .next = i + 1 < cfg->recv_batch ? request + 1 : NULL,
						 .sg_list = &worker->receive_entries[first + i],
						 .num_sge = has_buffer || needs_entry };
		if (has_buffer)
			*request->sg_list = (struct ibv_sge){
				.addr = (uintptr_t)queue->base.target + worker_slot_offset(&worker->base, i),
				.length = MAX(payload_bytes + worker->empty_bytes, 1),
				.lkey = queue->regions->target->lkey,
			};
	}
}

void verbs_vary_receives(const struct verbs_worker *worker, struct verbs_queue *queue,
			 struct ibv_recv_wr *chain)
{
	bool tracks = config_tracks_receives(&worker->base.cfg);

	for (; chain && chain->sg_list->length; chain = chain->next) {
		struct msg_slot slot = walk_slot(&worker->base, queue->receives->posted++);

		chain->sg_list->addr = (uintptr_t)queue->base.target + slot.offset;
		chain->sg_list->lkey = queue->regions[slot.region].target->lkey;
		if (tracks)
			chain->wr_id = slot.offset + TAG_RECEIVE;
	}
}

int verbs_fill_receives(struct verbs_worker *worker, struct verbs_queue *queue)
{
	const struct test_config *cfg = &worker->base.cfg;

	queue->receives = worker->srq ? &worker->shared_receives : &queue->own_receives;
	queue->receives->batch = cfg->recv_batch;
	worker->shared_receives.srq = worker->srq;
	worker->no_receives.batch = UINT64_MAX;
	queue->data_receives = cfg->unsolicited ? &worker->no_receives : queue->receives;
	if (!cfg->recv_depth || queue->receives->chain)
		return 0;
	build_receives(worker, queue, (size_t)queue_index(&worker->base, &queue->base) * cfg->recv_batch);
	for (uint32_t posted = 0; posted < cfg->recv_depth;) {
		uint32_t count = MIN(cfg->recv_batch, cfg->recv_depth - posted);
		struct ibv_recv_wr *chain = queue->receives->chain + cfg->recv_batch - count;

		if (cfg->varies && !worker->srq)
			verbs_vary_receives(worker, queue, chain);
		if ((errno = qp_post_receives(queue->conn.qp, queue->receives->srq, chain)))
			return fail(&worker->base.error, "device", NULL, "cannot post a receive: %m");
		posted += count;
	}
	return 0;
}

static void set_remote(struct ibv_send_wr *request, const struct verbs_queue *queue, uint64_t memory,
		       uint32_t key)
{
	if (queue->ah && (request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_SEND_WITH_IMM)) {
		request->wr.ud.ah = queue->ah;
		request->wr.ud.remote_qpn = queue->remote_qpn;
		request->wr.ud.remote_qkey = queue->remote_qkey;
	} else if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
		   request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		/* Add one; or find zero and put zero back, so that every swap succeeds. */
		request->wr.atomic.remote_addr = memory;
		request->wr.atomic.rkey = key;
		request->wr.atomic.compare_add = request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	} else {
		request->wr.rdma.remote_addr = memory;
		request->wr.rdma.rkey = key;
	}
}

/* Divides a message evenly among the request's entries. */
static void gather(const struct verbs_worker *worker, const struct verbs_queue *queue,
		   struct ibv_send_wr *request, struct msg_slot slot)
{
	uint64_t at = (uintptr_t)queue->base.source + slot.offset;
	uint32_t key = (worker->null_mr ?: queue->regions[slot.region].source)->lkey;
	uint32_t piece = request->num_sge == 1 ? 0 : slot.bytes / request->num_sge;
	struct ibv_sge *entry = request->sg_list;

	for (; entry + 1 < request->sg_list + request->num_sge; at += piece, slot.bytes -= piece)
		*entry++ = (struct ibv_sge){ at, piece, key };
	*entry = (struct ibv_sge){ at, slot.bytes, key };
}

static int place_sends(struct verbs_worker *worker, struct verbs_queue *queue, uint64_t number,
		       uint32_t count)
{
	for (struct ibv_send_wr *request = queue->ring + queue->base.cursor; count--; request++, number++) {
		struct msg_place place = worker->base.place(&worker->base, number);

		gather(worker, queue, request,
		       (struct msg_slot){ place.local_offset, worker->base.cfg.size_bytes, 0 });
		set_remote(request, queue, queue->remote_memory + place.remote_offset, *queue->remote_keys);
	}
	return 0;
}

int verbs_vary_sends(struct verbs_worker *worker, struct verbs_queue *queue, uint32_t count)
{
	struct worker *base = &worker->base;
	uint64_t number = queue->base.completed + queue->base.inflight;

	if (base->place)
		return place_sends(worker, queue, number, count);
	for (struct ibv_send_wr *request = queue->ring + queue->base.cursor; count--; request++, number++) {
		struct msg_slot slot = walk_slot(base, number);

		gather(worker, queue, request, slot);
		set_remote(request, queue, queue->remote_memory + slot.offset,
			   queue->remote_keys[slot.region]);
		if (!base->before_post)
			continue;
		if (base->cfg.op == OP_CMP_SWAP) {
			request->wr.atomic.compare_add = walk_lap(base, number);
			request->wr.atomic.swap = request->wr.atomic.compare_add + 1;
		}
		if (base->before_post(base, &queue->base, number))
			return -1;
	}
	return 0;
}

static void build_ring(struct verbs_worker *worker, struct verbs_queue *queue,
		       const struct queue_address *theirs)
{
	static const enum ibv_wr_opcode opcodes[OP_COUNT] = {
		[OP_SEND] = IBV_WR_SEND,
		[OP_SEND_IMM] = IBV_WR_SEND_WITH_IMM,
		[OP_WRITE] = IBV_WR_RDMA_WRITE,
		[OP_WRITE_IMM] = IBV_WR_RDMA_WRITE_WITH_IMM,
		[OP_READ] = IBV_WR_RDMA_READ,
		[OP_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
		[OP_CMP_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
	};
	const struct test_config *cfg = &worker->base.cfg;
	size_t first = (size_t)queue_index(&worker->base, &queue->base) * cfg->ring;
	unsigned flags = cfg->size_bytes <= worker->granted_inline_bytes ? IBV_SEND_INLINE : 0;

	queue->ring = &worker->requests[first];
	for (uint32_t i = 0; i < cfg->ring; i++) {
		uint32_t offset = worker_slot_offset(&worker->base, i);

		queue->ring[i] = (struct ibv_send_wr){
			.wr_id = (uintptr_t)queue,
			.next = (i + 1) % cfg->batch ? &queue->ring[i + 1] : NULL,
			.sg_list = &worker->entries[(first + i) * cfg->settings->sge],
			.num_sge = (int)cfg->settings->sge,
			.opcode = opcodes[cfg->op],
			.qp_type.xrc.remote_srqn = queue->remote_srqn,
			.send_flags = flags | ((i + 1) % cfg->signal_every ? 0 : IBV_SEND_SIGNALED),
		};
		gather(worker, queue, &queue->ring[i], (struct msg_slot){ offset, cfg->size_bytes, 0 });
		set_remote(&queue->ring[i], queue, theirs->memory + offset, theirs->key);
	}
	if (queue->builder)
		queue->builder->wr_id = (uintptr_t)queue;
}

static void build_credit(struct verbs_worker *worker, struct verbs_queue *queue,
			 const struct queue_address *theirs)
{
	queue->credits =
		(struct credits *)worker->credit_buffer.base + queue_index(&worker->base, &queue->base);
	/* Counts restart only in a sweep on the same QPs. Otherwise the peer may have granted some. */
	if (worker->base.cfg.resizes) {
		*queue->credits = (struct credits){ 0 };
		queue->base.received = queue->sent = 0;
	}
	queue->credit_entry = (struct ibv_sge){ (uintptr_t)&queue->credits->announced, sizeof(uint32_t),
						worker->credit_mr->lkey };
	queue->credit_request = (struct ibv_send_wr){
		.wr_id = (uintptr_t)queue | TAG_CREDIT,
		.sg_list = &queue->credit_entry,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.qp_type.xrc.remote_srqn = queue->remote_srqn,
	};
	set_remote(&queue->credit_request, queue, theirs->memory, theirs->key);
}

static int allocate_rings(struct verbs_worker *worker)
{
	size_t count = (size_t)worker->base.cfg.queues * worker->base.cfg.ring;

	free(worker->requests);
	free(worker->entries);
	worker->requests = calloc(count, sizeof *worker->requests);
	worker->entries = calloc(count * worker->base.cfg.settings->sge, sizeof *worker->entries);
	return worker->requests && worker->entries ? 0 : fail_memory(&worker->base.error);
}

static enum addressing addressing_of(const struct verbs_worker *worker)
{
	if (worker->xrcd)
		return TO_SRQ;
	return uses_datagrams(worker) ? TO_AH : TO_PEER;
}

int verbs_arm(struct worker *base, const struct address *theirs)
{
	struct verbs_worker *worker = verbs_worker(base);
	const struct test_config *cfg = &base->cfg;

	worker->variant = REQUEST_VARIANT(cfg->op, cfg->size_bytes <= worker->granted_inline_bytes,
					  addressing_of(worker));
	worker->credit_window = theirs->receives;
	if (cfg->credited && cfg->sends &&
	    cfg->batch > theirs->receives - theirs->receives / CREDITS_PER_WINDOW)
		return fail(&base->error, "device", "raise --recv-depth, or lower --batch",
			    "the receiver has too little room for a batch of %u with credits", cfg->batch);
	if (cfg->sends && allocate_rings(worker))
		return -1;
	for (size_t i = 0; i < cfg->queues; i++) {
		struct verbs_queue *queue = verbs_queue_at(worker, i);
		const struct queue_address *address = &theirs->queues[i];

		queue->remote_memory = address->memory;
		queue->remote_keys = theirs->key_count ? &theirs->keys[i * cfg->regions] : &address->key;
		if (cfg->sends)
			build_ring(worker, queue, address);
		if (cfg->credited)
			build_credit(worker, queue, address);
	}
	return 0;
}
