/* SPDX-License-Identifier: BSD-2-Clause */
/* What a lane's queue pairs share: domains, registered memory, the completion queue and a shared queue. */
#include "host/machine.h"
#include "transport/verbs/verbs.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

enum { POLL_BATCH = 32 };

int verbs_cannot(struct verbs_lane *lane, const char *what)
{
	const struct lane *base = &lane->base;
	uint64_t needed = (uint64_t)(base->source.bytes + base->target.bytes) * base->shape.settings->threads;
	const char *name = lane->device->port.device;

	if (errno == EOPNOTSUPP || errno == ENOSYS)
		return fail(&lane->base.error, "unsupported", NULL, "%s cannot %s", name, what);
	return machine_blame_memlock(what, needed, &lane->base.error)
		       ?: fail(&lane->base.error, "device", NULL, "cannot %s on %s: %m", what, name);
}

/* A thread domain lets the provider drop its locks. A device that has none works without. */
static void try_thread_domain(struct verbs_lane *lane)
{
	const struct verbs_device *device = verbs_device(lane);

	lane->thread_domain = ibv_alloc_td(device->context, &(struct ibv_td_init_attr){ 0 });
	if (lane->thread_domain)
		lane->parent_domain = ibv_alloc_parent_domain(
			device->context,
			&(struct ibv_parent_domain_init_attr){ .pd = device->pd, .td = lane->thread_domain });
}

/* libmlx5 locks in ibv_poll_cq() whatever the CQ's domain. Only a single-threaded extended CQ has no lock. */
static struct ibv_cq_ex *try_lock_free_cq(const struct verbs_lane *lane, uint32_t entries, uint32_t vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.channel = lane->channel,
		.comp_vector = vector,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
		.parent_domain = lane->parent_domain,
	};

	return lane->parent_domain ? ibv_create_cq_ex(verbs_device(lane)->context, &attr) : NULL;
}

static int open_completion_queue(struct verbs_lane *lane)
{
	const struct shape *shape = &lane->base.shape;
	struct ibv_context *context = verbs_device(lane)->context;
	int vector = (int)shape->settings->tuning.completion_vector;
	/* A queue that fails flushes every request, signalled or not. The signalled ones are known to fit. */
	uint64_t entries =
		MIN((uint64_t)shape->queues * (shape->depth + SPARE_REQUESTS) +
			    (uint64_t)shape->recv_depth * (shape->settings->srq ? 1 : shape->queues),
		    lane->device->can.max_completions);

	if (shape->settings->events) {
		lane->channel = ibv_create_comp_channel(context);
		if (!lane->channel)
			return verbs_cannot(lane, "raise completion events");
		fcntl(lane->channel->fd, F_SETFL, O_NONBLOCK);
	}
	if (vector && vector >= context->num_comp_vectors)
		return fail(&lane->base.error, "device", NULL, "%s has %d completion vectors",
			    lane->device->port.device, context->num_comp_vectors);
	lane->cq_ex = try_lock_free_cq(lane, entries, vector);
	if (lane->cq_ex)
		lane->cq = ibv_cq_ex_to_cq(lane->cq_ex);
	else
		lane->cq = ibv_create_cq(context, (int)entries, NULL, lane->channel, vector);
	return lane->cq ? 0 : verbs_cannot(lane, "make a completion queue");
}

static int open_shared_queue(struct verbs_lane *lane)
{
	const struct shape *shape = &lane->base.shape;

	if (!shape->settings->srq || !shape->recv_depth)
		return 0;
	lane->number_mask = (4U << (31 - __builtin_clz(shape->queues))) - 1;
	lane->by_number = calloc(lane->number_mask + 1, sizeof(struct verbs_queue *));
	if (!lane->by_number)
		return fail_memory(&lane->base.error);
	lane->srq = ibv_create_srq(
		lane->parent_domain ?: verbs_device(lane)->pd,
		&(struct ibv_srq_init_attr){ .attr = { .max_wr = shape->recv_depth, .max_sge = 1 } });
	return lane->srq ? 0 : verbs_cannot(lane, "make a shared receive queue");
}

static int allocate_receives(struct verbs_lane *lane)
{
	const struct shape *shape = &lane->base.shape;
	size_t receives = (size_t)shape->queues * shape->recv_batch;

	lane->receive_requests = calloc(receives, sizeof *lane->receive_requests);
	lane->receive_entries = calloc(receives, sizeof *lane->receive_entries);
	lane->poll_batch = (int)shape->settings->tuning.poll_batch ?: POLL_BATCH;
	lane->completions = calloc(lane->poll_batch, sizeof *lane->completions);
	if (!lane->completions || !lane->receive_requests || !lane->receive_entries)
		return fail_memory(&lane->base.error);
	return 0;
}

/* bnxt_re's ibv_wr_* finishes only a batch's last request, and ORs a datagram's length into an old one. */
static bool should_build(const struct verbs_lane *lane)
{
	const struct shape *shape = &lane->base.shape;

	if (!shape->sends || shape->settings->sge > 1)
		return false;
	if (shape->settings->post_api != POST_AUTO)
		return shape->settings->post_api == POST_WR;
	return verbs_device(lane)->attr.vendor_id != VENDOR_BROADCOM;
}

int verbs_open(struct lane *base, struct device *device)
{
	struct verbs_lane *lane = verbs_lane(base);

	lane->device = device;
	lane->empty_bytes = shape_header_bytes(&base->shape);
	lane->builds = should_build(lane);
	lane->granted_inline_bytes = base->shape.inline_bytes;
	try_thread_domain(lane);
	if (allocate_receives(lane) || verbs_register(lane) || open_completion_queue(lane) ||
	    open_shared_queue(lane))
		return -1;
	if (uses_cm(device))
		return cm_open(lane);
	for_each_queue(queue, base)
		if (lane_flags(base) & LANE_QUIT || verbs_queue_open(lane, verbs_queue(queue)))
			return -1;
	return 0;
}

int verbs_describe(struct lane *base, struct address *ours)
{
	struct verbs_lane *lane = verbs_lane(base);
	const struct shape *shape = &base->shape;
	struct queue_address *address = ours->queues;
	uint32_t receives = shape->recv_depth / (lane->srq ? shape->queues : 1);

	ours->reads = verbs_reads_served(lane);
	/* Some receives wait to be posted again as a chain, and two may be taken by notes. */
	ours->receives = receives - MIN(receives, shape->recv_batch + 1);
	lane->credit_step = MAX(ours->receives / CREDITS_PER_WINDOW, 1);
	ours->cm_port = lane->listener ? be16toh(rdma_get_src_port(lane->listener)) : 0;
	for_each_queue(each, base) {
		const struct verbs_queue *queue = verbs_queue(each);

		*address = (struct queue_address){ .number = queue->qp ? queue->qp->qp_num : 0,
						   .psn = queue->psn };
		if (shape->credited) {
			address->memory = (uintptr_t)lane->credit_buffer.base +
					  queue_index(base, each) * sizeof(struct credits);
			address->key = lane->credit_mr->rkey;
		} else if (verbs_remote_access(shape)) {
			address->memory = (uintptr_t)each->target;
			address->key = queue->regions->target->rkey;
		}
		address++;
	}
	for (size_t i = 0; i < ours->key_count && !op_is_send(shape->op) && verbs_remote_access(shape); i++)
		ours->keys[i] = lane->regions[i].target->rkey;
	return 0;
}

void verbs_report(const struct lane *base, json_t *settings)
{
	const struct verbs_lane *lane = verbs_lane(base);
	const struct shape *shape = &base->shape;
	const struct settings *asked = shape->settings;

	json_object_update_new(settings,
			       json_pack("{ss si sb sb sb sb sb}", "qp_type", qp_type_names[asked->qp_type],
					 "mtu", verbs_device(lane)->mtu, "cm", uses_cm(lane->device), "srq",
					 lane->srq != NULL, "credits", shape->credited, "thread_domain",
					 lane->parent_domain != NULL, "relaxed_ordering", lane->relaxed));
	if (lane->gpu_registration)
		json_object_set_new(settings, "gpu_registration", json_string(lane->gpu_registration));
	if (!shape->sends)
		return;
	json_object_update_new(settings,
			       json_pack("{ss sb si si}", "post_api",
					 post_api_names[lane->builds ? POST_WR : POST_CLASSIC], "inline",
					 shape->size_bytes <= lane->granted_inline_bytes, "batch",
					 shape->batch, "signal_every", shape->signal_every));
	if (shape->foreign)
		json_object_set_new(settings, "inline_bytes", json_integer(lane->granted_inline_bytes));
	if (op_fetches(shape->op))
		json_object_set_new(settings, "reads", json_integer(lane->reads));
	if (!shape->lossy && lane->device->port.link != LINK_IWARP)
		json_object_update_new(settings, json_pack("{si si}", "qp_timeout", (int)asked->qp_timeout,
							   "retries", (int)asked->retries));
}

void verbs_close(struct lane *base)
{
	struct verbs_lane *lane = verbs_lane(base);

	for_each_queue(queue, base) {
		verbs_queue_close(lane, verbs_queue(queue));
		lane_advance(base, 1);
	}
	cm_close(lane);
	if (lane->srq)
		ibv_destroy_srq(lane->srq);
	if (lane->cq)
		ibv_destroy_cq(lane->cq);
	if (lane->channel)
		ibv_destroy_comp_channel(lane->channel);
	verbs_deregister(lane);
	if (lane->parent_domain)
		ibv_dealloc_pd(lane->parent_domain);
	if (lane->thread_domain)
		ibv_dealloc_td(lane->thread_domain);
	free(lane->completions);
	free(lane->by_number);
	free(lane->requests);
	free(lane->entries);
	free(lane->receive_requests);
	free(lane->receive_entries);
}
