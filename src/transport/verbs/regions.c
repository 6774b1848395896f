/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers a lane's buffers, with only the access that the flow needs. */
#include "transport/verbs/verbs.h"

unsigned verbs_remote_access(const struct shape *shape)
{
	if (shape->credited)
		return shape->sends ? IBV_ACCESS_REMOTE_WRITE : 0;
	if (!shape->peer_sends || op_is_send(shape->op))
		return 0;
	return op_is_atomic(shape->op) ? IBV_ACCESS_REMOTE_ATOMIC
	       : shape->op == OP_READ  ? IBV_ACCESS_REMOTE_READ
				       : IBV_ACCESS_REMOTE_WRITE;
}

static int register_bytes(struct verbs_lane *lane, void *base, size_t bytes, unsigned access,
			  struct ibv_mr **mr)
{
	struct ibv_pd *pd = verbs_device(lane)->pd;

	if (!base)
		return 0;
	if (lane->relaxed)
		*mr = ibv_reg_mr(pd, base, bytes, access | IBV_ACCESS_RELAXED_ORDERING);
	if (!*mr) {
		lane->relaxed = false;
		*mr = ibv_reg_mr(pd, base, bytes, access);
	}
	lane_advance(&lane->base, 1);
	return *mr ? 0
		   : verbs_cannot(lane, access & IBV_ACCESS_ON_DEMAND ? "register memory on demand"
								      : "register memory");
}

/* Registers the whole of both buffers, or with @alone just the queue's areas. */
static int register_for(struct verbs_lane *lane, struct verbs_queue *queue, bool alone)
{
	const struct shape *shape = &lane->base.shape;
	unsigned source = shape->settings->tuning.on_demand_paging ? IBV_ACCESS_ON_DEMAND : 0;
	unsigned target = source | (op_is_send(shape->op) ? 0 : verbs_remote_access(shape));

	if (shape->op != OP_READ)
		target |= IBV_ACCESS_LOCAL_WRITE;
	if (op_fetches(shape->op))
		source |= IBV_ACCESS_LOCAL_WRITE;
	if (shape->op == OP_READ && lane->device->port.link == LINK_IWARP)
		source |= IBV_ACCESS_REMOTE_WRITE; /* there, the answer to a read is a write */
	queue->owns_regions = true;
	return register_bytes(lane, queue->base.source, alone ? shape->area_bytes : lane->base.source.bytes,
			      source, &queue->source_mr)
		       ?: register_bytes(lane, queue->base.target,
					 alone ? shape->area_bytes : lane->base.target.bytes, target,
					 &queue->target_mr);
}

static int register_credits(struct verbs_lane *lane)
{
	struct lane *base = &lane->base;

	return buffer_open(&lane->credit_buffer, base->shape.queues * sizeof(struct credits), MEMORY_HOST, -1,
			   &base->progress, &base->error)
		       ?: register_bytes(lane, lane->credit_buffer.base, lane->credit_buffer.bytes,
					 IBV_ACCESS_LOCAL_WRITE | verbs_remote_access(&base->shape),
					 &lane->credit_mr);
}

int verbs_register(struct verbs_lane *lane)
{
	const struct shape *shape = &lane->base.shape;
	const struct tuning *tuning = &shape->settings->tuning;
	const struct verbs_queue *first = verbs_queue(lane->base.queues);

	if (shape->credited && register_credits(lane))
		return -1;
	if (tuning->null_region && !(lane->null_mr = ibv_alloc_null_mr(verbs_device(lane)->pd)))
		return verbs_cannot(lane, "make a null memory region");
	/* Relaxed ordering could let a watched byte land before the rest of its message. */
	lane->relaxed = !shape_watches(shape) && !tuning->strict_ordering;
	for_each_queue(each, &lane->base) {
		struct verbs_queue *queue = verbs_queue(each);

		if (queue != first && !tuning->region_per_queue) {
			queue->source_mr = first->source_mr;
			queue->target_mr = first->target_mr;
		} else if (register_for(lane, queue, tuning->region_per_queue)) {
			return -1;
		}
	}
	return 0;
}

static void deregister(struct ibv_mr *mr)
{
	if (mr)
		ibv_dereg_mr(mr);
}

void verbs_deregister(struct verbs_lane *lane)
{
	for_each_queue(each, &lane->base) {
		if (verbs_queue(each)->owns_regions) {
			deregister(verbs_queue(each)->source_mr);
			deregister(verbs_queue(each)->target_mr);
		}
	}
	deregister(lane->null_mr);
	deregister(lane->credit_mr);
	buffer_close(&lane->credit_buffer);
}
