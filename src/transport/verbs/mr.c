/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers a lane's buffers, with only the access that the flow needs. */
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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

static struct ibv_mr *try_register(struct verbs_lane *lane, const struct buffer *buffer, uint8_t *base,
				   size_t bytes, unsigned access, bool dmabuf)
{
	struct ibv_pd *pd = verbs_device(lane)->pd;
	struct ibv_mr *mr = NULL;

	for (int relaxed = lane->relaxed; !mr && relaxed >= 0; relaxed--) {
		unsigned flags = access | (relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0);

		mr = dmabuf ? ibv_reg_dmabuf_mr(pd, base - buffer->base, bytes, (uintptr_t)base,
						buffer->gpu.dmabuf_fd, (int)flags)
			    : ibv_reg_mr(pd, base, bytes, flags);
		if (mr)
			lane->relaxed = relaxed;
	}
	return mr;
}

/* As a dma-buf if the GPU's driver and the adapter's both can, or else through a peer-memory module. */
static int register_gpu(struct verbs_lane *lane, const struct buffer *buffer, uint8_t *base, size_t bytes,
			unsigned access, struct ibv_mr **mr)
{
	bool exported = buffer->gpu.dmabuf_fd >= 0,
	     may_fall_back = !lane->base.shape.settings->tuning.needs_dmabuf;

	*mr = exported ? try_register(lane, buffer, base, bytes, access, true) : NULL;
	int refusal = errno;

	lane->gpu_registration = *mr ? "dma-buf" : "peer-memory";
	if (!*mr && may_fall_back)
		*mr = try_register(lane, buffer, base, bytes, access, false);
	if (*mr)
		return 0;
	return fail(&lane->base.error, "gpu",
		    "load the nvidia-peermem module; or, for dma-buf, use NVIDIA's open kernel driver and "
		    "Linux 5.12 or later",
		    "cannot register GPU memory on %s: %s%s%s", lane->device->port.device,
		    exported ? "the adapter's driver refused the dma-buf: "
			     : "the GPU's driver gives no dma-buf",
		    exported ? strerror(refusal) : "",
		    may_fall_back ? "; and no peer-memory module took it" : "");
}

/* Registers the @index'th of @count equal parts of what the queues use of @buffer, or all of it if @count is
 * 0. */
static int register_part(struct verbs_lane *lane, const struct buffer *buffer, size_t index, size_t count,
			 unsigned access, struct ibv_mr **mr)
{
	size_t bytes = count ? lane->base.shape.region_bytes : buffer->bytes;

	if (!buffer->base)
		return 0;
	uint8_t *base = buffer->base + index * bytes;

	lane_advance(&lane->base, 1);
	if (buffer->gpu.allocation)
		return register_gpu(lane, buffer, base, bytes, access, mr);
	*mr = try_register(lane, buffer, base, bytes, access, false);
	return *mr ? 0
		   : verbs_cannot(lane, access & IBV_ACCESS_ON_DEMAND ? "register memory on demand"
								      : "register memory");
}

static int register_regions(struct verbs_lane *lane)
{
	const struct shape *shape = &lane->base.shape;
	unsigned source = shape->settings->tuning.on_demand_paging ? IBV_ACCESS_ON_DEMAND : 0;
	unsigned target = source | (op_is_send(shape->op) ? 0 : verbs_remote_access(shape));
	size_t parts = (size_t)shape->queues * shape->regions;

	if (shape->op != OP_READ)
		target |= IBV_ACCESS_LOCAL_WRITE;
	if (op_fetches(shape->op))
		source |= IBV_ACCESS_LOCAL_WRITE;
	if (shape->op == OP_READ && lane->device->port.link == LINK_IWARP)
		source |= IBV_ACCESS_REMOTE_WRITE; /* there, the answer to a read is a write */
	lane->regions = calloc(MAX(parts, 1), sizeof *lane->regions);
	if (!lane->regions)
		return fail_memory(&lane->base.error);
	lane->region_count = MAX(parts, 1);
	for (size_t i = 0; i < lane->region_count; i++)
		if (register_part(lane, &lane->base.source, i, parts, source, &lane->regions[i].source) ||
		    register_part(lane, &lane->base.target, i, parts, target, &lane->regions[i].target))
			return -1;
	for_each_queue(queue, &lane->base)
		verbs_queue(queue)->regions =
			&lane->regions[(size_t)queue_index(&lane->base, queue) * shape->regions];
	return 0;
}

static int register_credits(struct verbs_lane *lane)
{
	struct lane *base = &lane->base;

	return buffer_open(&lane->credit_buffer, base->shape.queues * sizeof(struct credits), MEMORY_HOST, -1,
			   &base->progress, &base->error)
		       ?: register_part(lane, &lane->credit_buffer, 0, 0,
					IBV_ACCESS_LOCAL_WRITE | verbs_remote_access(&base->shape),
					&lane->credit_mr);
}

int verbs_register(struct verbs_lane *lane)
{
	const struct shape *shape = &lane->base.shape;
	const struct tuning *tuning = &shape->settings->tuning;

	if (shape->credited && register_credits(lane))
		return -1;
	if (tuning->null_region && !(lane->null_mr = ibv_alloc_null_mr(verbs_device(lane)->pd)))
		return verbs_cannot(lane, "make a null memory region");
	/* Relaxed ordering could let a watched byte land before the rest of its message. */
	lane->relaxed = !shape_watches(shape) && !tuning->strict_ordering;
	return register_regions(lane);
}

static void deregister(struct ibv_mr *mr)
{
	if (mr)
		ibv_dereg_mr(mr);
}

void verbs_deregister(struct verbs_lane *lane)
{
	for (size_t i = 0; i < lane->region_count; i++) {
		deregister(lane->regions[i].source);
		deregister(lane->regions[i].target);
		lane_advance(&lane->base, 1);
	}
	free(lane->regions);
	deregister(lane->null_mr);
	deregister(lane->credit_mr);
	buffer_close(&lane->credit_buffer);
}
