/* SPDX-License-Identifier: BSD-2-Clause */
/* The libfabric data path: the loops' instance for this transport, and the plug-in's one symbol. */
#include "loop/loops.h"
#include "loop/walk.h"
#include "transport/datagram.h"
#include "transport/ofi/post.h"

#include <errno.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

enum { POLL_BATCH = 64 };

/* Where an atomic operation's values lie in its slot of the source buffer. */
enum { RESULT_AT = 0, OPERAND_AT = 8, COMPARE_AT = 16 };

/* A write's immediate data names its queue, because its arrival comes with no context. */
static ALWAYS_INLINE ssize_t inject(const struct ofi_queue *q, enum op op, uint64_t offset, size_t bytes)
{
	const void *from = q->base.source + offset;
	uint64_t to = q->remote_memory + offset;

	switch (op) {
	case OP_SEND:
		return fi_inject(q->endpoint, from, bytes, q->peer);
	case OP_SEND_IMM:
		return fi_injectdata(q->endpoint, from, bytes, q->index, q->peer);
	case OP_WRITE:
		return fi_inject_write(q->endpoint, from, bytes, q->peer, to, q->remote_key);
	default:
		return fi_inject_writedata(q->endpoint, from, bytes, q->index, q->peer, to, q->remote_key);
	}
}

static ssize_t post(const struct ofi_queue *q, enum op op, uint64_t offset, size_t bytes,
		    struct op_ctx *op_ctx)
{
	uint8_t *here = q->base.source + offset;
	uint64_t there = q->remote_memory + offset, key = q->remote_key;
	void *desc = q->source.descriptor;

	switch (op) {
	case OP_SEND:
		return fi_send(q->endpoint, here, bytes, desc, q->peer, op_ctx);
	case OP_SEND_IMM:
		return fi_senddata(q->endpoint, here, bytes, desc, q->index, q->peer, op_ctx);
	case OP_WRITE:
		return fi_write(q->endpoint, here, bytes, desc, q->peer, there, key, op_ctx);
	case OP_WRITE_IMM:
		return fi_writedata(q->endpoint, here, bytes, desc, q->index, q->peer, there, key, op_ctx);
	case OP_READ:
		return fi_read(q->endpoint, here, bytes, desc, q->peer, there, key, op_ctx);
	case OP_FETCH_ADD:
		return fi_fetch_atomic(q->endpoint, here + OPERAND_AT, 1, desc, here + RESULT_AT, desc,
				       q->peer, there, key, FI_UINT64, FI_SUM, op_ctx);
	default:
		return fi_compare_atomic(q->endpoint, here + OPERAND_AT, 1, desc, here + COMPARE_AT, desc,
					 here + RESULT_AT, desc, q->peer, there, key, FI_UINT64, FI_CSWAP,
					 op_ctx);
	}
}

static __attribute__((noinline)) int vary(struct worker *worker, struct queue *queue, uint64_t number,
					  struct msg_slot *slot)
{
	*slot = walk_slot(worker, number);
	if (worker->cfg.verifies && op_is_atomic(worker->cfg.op)) {
		uint64_t lap = walk_lap(worker, number),
			 operand = worker->cfg.op == OP_FETCH_ADD ? 1 : lap + 1;
		uint8_t *place = queue->source + slot->offset;

		if (buffer_put(&worker->source, place + OPERAND_AT, &operand, sizeof operand,
			       &worker->error) ||
		    buffer_put(&worker->source, place + COMPARE_AT, &lap, sizeof lap, &worker->error))
			return -1;
	}
	return worker->before_post ? worker->before_post(worker, queue, number) : 0;
}

static ALWAYS_INLINE int backend_post(struct worker *base, struct queue *each, uint32_t count, bool last)
{
	struct ofi_worker *worker = ofi_worker(base);
	struct ofi_queue *queue = ofi_queue(each);
	const struct test_config *cfg = &base->cfg;

	(void)last; /* every request has a completion of its own */
	for (uint32_t i = 0; i < count; i++) {
		struct msg_slot slot = { worker_slot_offset(base, each->cursor + i), cfg->size_bytes, 0 };

		if (unlikely(cfg->varies) && vary(base, each, each->completed + each->inflight + i, &slot))
			return -1;
		ssize_t status = worker->injects ? inject(queue, cfg->op, slot.offset, slot.bytes)
						 : post(queue, cfg->op, slot.offset, slot.bytes,
							next_op_ctx(worker, queue, false));

		if (unlikely(status))
			return status == -FI_EAGAIN ? (int)i : post_failed(base, status);
		if (!worker->injects)
			take_op_ctx(worker);
	}
	return (int)count;
}

static ALWAYS_INLINE int backend_post_one(struct worker *worker, struct queue *queue, uint32_t cursor)
{
	(void)cursor; /* a ping-pong has one slot */
	return backend_post(worker, queue, 1, false);
}

static ALWAYS_INLINE bool backend_posts_at_once(const struct worker *worker)
{
	return ofi_worker(worker)->injects;
}

static ALWAYS_INLINE bool backend_lands_unpolled(void)
{
	return false;
}

/* A provider may refuse a receive, like any request, until it has been polled. */
static COLD int post_owed_receives(struct ofi_worker *worker)
{
	worker->owes_receives = false;
	for_each_queue(each, &worker->base) {
		struct ofi_queue *queue = ofi_queue(each);
		uint32_t owed = queue->receives_owed;

		for (queue->receives_owed = 0; owed && !queue->receives_owed; owed--)
			if (ofi_post_receive(worker, queue))
				return -1;
		queue->receives_owed += owed;
	}
	return 0;
}

static ALWAYS_INLINE int backend_replenish(struct worker *worker, struct queue *queue)
{
	if (!ofi_worker(worker)->takes_receives)
		return 0;
	return ofi_post_receive(ofi_worker(worker), ofi_queue(queue));
}

static COLD int poll_failed(struct ofi_worker *worker, ssize_t status)
{
	struct fi_cq_err_entry entry = { .err = (int)-status };
	const char *detail = NULL;
	char text[256] = "";

	if (status == -FI_EAVAIL && fi_cq_readerr(worker->cq, &entry, 0) > 0)
		detail = fi_cq_strerror(worker->cq, entry.prov_errno, entry.err_data, text, sizeof text - 1);
	if (entry.err == FI_ENOMEM)
		return ofi_check(&worker->domain, -FI_ENOMEM, "finish a request");
	if (!detail || !entry.prov_errno)
		return fail(&worker->base.error, "completion", NULL, "a request ended with '%s'",
			    fi_strerror(entry.err));
	return fail(&worker->base.error, "completion", NULL,
		    "a request ended with '%s' (provider code %d: %s)", fi_strerror(entry.err),
		    entry.prov_errno, detail);
}

static ALWAYS_INLINE int take_arrival(struct ofi_worker *worker, struct ofi_queue *queue, bool streaming)
{
	if (worker_on_arrival(&worker->base, &queue->base))
		return -1;
	return streaming ? ofi_post_receive(worker, queue) : 0;
}

static ALWAYS_INLINE int take_write(struct ofi_worker *worker, const struct fi_cq_data_entry *entry,
				    bool streaming)
{
	struct worker *base = &worker->base;
	struct op_ctx *op_ctx = entry->op_context;

	if (!worker->takes_receives || !op_ctx)
		return likely(entry->data < base->cfg.queues)
			       ? worker_on_arrival(base, worker_queue(base, entry->data))
			       : 0;
	free_op_ctx(worker, op_ctx);
	return take_arrival(worker, op_ctx->queue, streaming);
}

static ALWAYS_INLINE int take_completion(struct ofi_worker *worker, const struct fi_cq_data_entry *entry,
					 bool streaming)
{
	struct worker *base = &worker->base;

	/* shm in libfabric 2.1 says of a write's arrival only that it has data. */
	if (entry->flags & FI_REMOTE_WRITE || entry->flags == FI_REMOTE_CQ_DATA)
		return take_write(worker, entry, streaming);
	struct op_ctx *op_ctx = entry->op_context;
	struct ofi_queue *queue = op_ctx->queue;

	free_op_ctx(worker, op_ctx);
	if (!(entry->flags & FI_RECV)) {
		if (likely(!op_ctx->is_sync))
			return worker_on_completion(base, &queue->base, streaming);
		queue->base.sync_inflight = false;
		return 0;
	}
	if (unlikely(!entry->len)) {
		/* sm2 delivers the data, but loses the flag FI_REMOTE_CQ_DATA. */
		uint32_t word = base->cfg.counts_syncs ? 0 : (uint32_t)entry->data;

		return worker_on_sync(base, &queue->base, word) ? -1 : ofi_post_receive(worker, queue);
	}
	return take_arrival(worker, queue, streaming);
}

static ALWAYS_INLINE int backend_poll(struct worker *base, bool streaming)
{
	struct ofi_worker *worker = ofi_worker(base);
	struct fi_cq_data_entry entries[POLL_BATCH];
	ssize_t found = fi_cq_read(worker->cq, entries, POLL_BATCH);

	if (unlikely(worker->owes_receives) && post_owed_receives(worker))
		return -1;
	if (found < 0)
		return likely(found == -FI_EAGAIN) ? 0 : poll_failed(worker, found);
	for (ssize_t i = 0; i < found; i++)
		if (unlikely(take_completion(worker, &entries[i], streaming)))
			return -1;
	return (int)found;
}

/*
 * A provider makes its send buffers for the first sync message, and if it cannot, only asks us to try again.
 * One ENOMEM proves nothing, since it may have tried huge pages first.
 */
static int sync_refused(struct ofi_worker *worker)
{
	enum { TRIES = 16 };

	worker->short_of_memory = errno == ENOMEM ? worker->short_of_memory + 1 : 0;
	if (worker->short_of_memory < TRIES)
		return 0;
	return ofi_check(&worker->domain, -FI_ENOMEM, "make its send buffers");
}

static int post_sync(struct worker *base, struct queue *each, uint32_t word)
{
	struct ofi_worker *worker = ofi_worker(base);
	struct ofi_queue *queue = ofi_queue(each);
	struct op_ctx *op_ctx = next_op_ctx(worker, queue, true);
	void *from = &queue->empty_buffer, *desc = queue->empty.descriptor;

	errno = 0;
	ssize_t status = base->cfg.counts_syncs
				 ? fi_send(queue->endpoint, from, 0, desc, queue->peer, op_ctx)
				 : fi_senddata(queue->endpoint, from, 0, desc, word, queue->peer, op_ctx);

	if (status)
		return status == -FI_EAGAIN ? sync_refused(worker) : post_failed(base, status);
	worker->short_of_memory = 0;
	take_op_ctx(worker);
	return 1;
}

static int sleep_on_queue(struct worker *base, int timeout_ms)
{
	struct ofi_worker *worker = ofi_worker(base);

	if (worker->owes_receives ||
	    fi_trywait(worker->domain.fabric, &(struct fid *){ &worker->cq->fid }, 1) != FI_SUCCESS)
		return 0;
	return worker_wait_for(base, worker->wait_fd, timeout_ms) < 0 ? -1 : 0;
}

__attribute__((visibility("default"))) const struct transport ofi_transport = {
	.version = RDMAMETER_VERSION,
	.worker_bytes = sizeof(struct ofi_worker),
	.queue_bytes = sizeof(struct ofi_queue),
	.loops = LOOPS(post_sync, sleep_on_queue),
	.start_for_children = ofi_start_for_children,
	.open_device = ofi_open_device,
	.describe_device = ofi_describe_device,
	.agree = ofi_agree,
	.explain = ofi_explain,
	.close_device = ofi_close_device,
	.open = ofi_worker_open,
	.describe = ofi_worker_describe,
	.connect = ofi_worker_connect,
	.arm = ofi_worker_arm,
	.report = ofi_worker_report,
	.close = ofi_worker_close,
	.connector = &ofi_connector,
	.registrar = &ofi_registrar,
	.datagrams = &ofi_datagrams,
};
