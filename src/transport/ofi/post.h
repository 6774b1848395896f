/* SPDX-License-Identifier: BSD-2-Clause */
/* The contexts of operations, and posting a receive: what set-up and the data path share. */
#pragma once

#include "loop/walk.h"
#include "transport/ofi/ofi.h"

#include <rdma/fi_errno.h>

static COLD int post_failed(struct worker *worker, ssize_t status)
{
	if (status == -FI_ENOMEM)
		return ofi_check(&ofi_worker(worker)->domain, -FI_ENOMEM, "take a request");
	return fail(&worker->error, "post", NULL, "libfabric refused a request: %s",
		    fi_strerror((int)-status));
}

/* The next free context. It stays free until take_op_ctx(), since a post may be refused. */
static ALWAYS_INLINE struct op_ctx *next_op_ctx(struct ofi_worker *worker, struct ofi_queue *queue,
						bool is_sync)
{
	worker->free_op_ctxs->queue = queue;
	worker->free_op_ctxs->is_sync = is_sync;
	return worker->free_op_ctxs;
}

static ALWAYS_INLINE void free_op_ctx(struct ofi_worker *worker, struct op_ctx *op_ctx)
{
	op_ctx->next_free = worker->free_op_ctxs;
	worker->free_op_ctxs = op_ctx;
}

static ALWAYS_INLINE void take_op_ctx(struct ofi_worker *worker)
{
	worker->free_op_ctxs = worker->free_op_ctxs->next_free;
}

static inline int ofi_post_receive(struct ofi_worker *worker, struct ofi_queue *queue)
{
	uint64_t offset =
		worker->base.cfg.varies ? walk_slot(&worker->base, queue->receives_posted).offset : 0;
	void *buffer = worker->receive_bytes ? queue->base.target + offset : (void *)&queue->empty_buffer;
	ssize_t status = fi_recv(queue->endpoint, buffer, worker->receive_bytes,
				 (worker->receive_bytes ? &queue->target : &queue->empty)->descriptor,
				 FI_ADDR_UNSPEC, next_op_ctx(worker, queue, false));

	if (likely(!status)) {
		queue->receives_posted++;
		take_op_ctx(worker);
	} else if (status == -FI_EAGAIN) {
		queue->receives_owed++;
		worker->owes_receives = true;
	} else {
		return post_failed(&worker->base, status);
	}
	return 0;
}
