/* SPDX-License-Identifier: BSD-2-Clause */
/* A lane's libfabric objects: one domain and completion queue, and an endpoint for each queue. */
#include "model/text.h"
#include "transport/fabric/fabric.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Turns a libfabric status into ours. */
static int check(struct fabric_lane *lane, int status, const char *what)
{
	if (status >= 0)
		return 0;
	return fail(&lane->base.error,
		    status == -FI_ENOSYS || status == -FI_EOPNOTSUPP ? "unsupported" : "device",
		    status == -FI_EMFILE ? "raise 'ulimit -n', or lower --queues" : NULL, "%s cannot %s: %s",
		    lane->info->fabric_attr->prov_name, what, fi_strerror(-status));
}

static int open_completion_queue(struct fabric_lane *lane, size_t entries)
{
	bool events = lane->base.shape.settings->events;
	struct fi_cq_attr attr = { .size = entries,
				   .format = FI_CQ_FORMAT_DATA,
				   .wait_obj = events ? FI_WAIT_FD : FI_WAIT_NONE };
	const char *what = events ? "raise completion events" : "make a completion queue";

	return check(lane, fi_cq_open(lane->domain, &attr, &lane->cq, NULL), what)
		       ?: events ? check(lane, fi_control(&lane->cq->fid, FI_GETWAIT, &lane->wait_fd), what)
				 : 0;
}

static bool binds_memory(const struct fabric_lane *lane)
{
	return lane->info && lane->info->domain_attr->mr_mode & FI_MR_ENDPOINT;
}

static int register_area(struct fabric_lane *lane, struct fabric_queue *queue, struct area *area, void *base,
			 size_t bytes, uint64_t access)
{
	if (!base)
		return 0;
	int status = fi_mr_reg(lane->domain, base, bytes, access, 0, ++lane->keys, 0, &area->mr, NULL);

	if (!status && binds_memory(lane))
		status = fi_mr_bind(area->mr, &queue->endpoint->fid, 0) ?: fi_mr_enable(area->mr);
	if (!status)
		area->descriptor = fi_mr_desc(area->mr);
	return check(lane, status, "register memory");
}

/* Some providers tie a registration to one endpoint, so each queue registers its own areas. */
static int register_areas(struct fabric_lane *lane, struct fabric_queue *queue)
{
	const struct shape *shape = &lane->base.shape;
	uint64_t access = op_is_send(shape->op)	    ? FI_RECV
			  : shape->op == OP_READ    ? FI_REMOTE_READ
			  : op_is_atomic(shape->op) ? FI_REMOTE_READ | FI_REMOTE_WRITE
						    : FI_REMOTE_WRITE;

	if (lane->info->domain_attr->mr_mode & FI_MR_LOCAL &&
	    register_area(lane, queue, &queue->nothing, &queue->nothing_at, sizeof queue->nothing_at,
			  FI_SEND | FI_RECV))
		return -1;
	return register_area(lane, queue, &queue->source, queue->base.source, shape->area_bytes,
			     FI_SEND | FI_READ | FI_WRITE)
		       ?: register_area(lane, queue, &queue->target, queue->base.target, shape->area_bytes,
					access);
}

/* cxi states a size for immediate data, but unless it is told to, refuses each write that has some. */
static int check_immediate(struct fabric_lane *lane)
{
	if (lane->base.shape.op != OP_WRITE_IMM || strcmp(lane->info->fabric_attr->prov_name, "cxi") != 0 ||
	    getenv("FI_CXI_ENABLE_WRITEDATA"))
		return 0;
	return unsupported(&lane->base.error,
			   "cxi writes with immediate data only if FI_CXI_ENABLE_WRITEDATA=1");
}

static int check_atomic(struct fabric_lane *lane, struct fid_ep *endpoint)
{
	enum op op = lane->base.shape.op;
	size_t count;

	if (op_is_atomic(op) &&
	    (op == OP_FETCH_ADD ? fi_fetch_atomicvalid(endpoint, FI_UINT64, FI_SUM, &count)
				: fi_compare_atomicvalid(endpoint, FI_UINT64, FI_CSWAP, &count)))
		return check(lane, -FI_EOPNOTSUPP, "do this atomic operation on 64 bits");
	return 0;
}

static int open_queue(struct fabric_lane *lane, struct fabric_queue *queue)
{
	queue->index = queue_index(&lane->base, &queue->base);
	int status = fi_av_open(lane->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE, .count = 1 },
				&queue->av, NULL);

	status = status ?: fi_endpoint(lane->domain, lane->info, &queue->endpoint, NULL);
	status = status ?: fi_ep_bind(queue->endpoint, &queue->av->fid, 0);
	status = status ?: fi_ep_bind(queue->endpoint, &lane->cq->fid, FI_TRANSMIT | FI_RECV);
	status = status ?: fi_enable(queue->endpoint);
	if (check(lane, status, "open an endpoint") || check_atomic(lane, queue->endpoint) ||
	    register_areas(lane, queue))
		return -1;
	for (uint32_t i = 0; i < lane->receives; i++)
		if (fabric_post_receive(lane, queue))
			return -1;
	lane_advance(&lane->base, 1);
	return 0;
}

int fabric_open(struct lane *base, struct device *device)
{
	struct fabric_lane *lane = fabric_lane(base);
	const struct shape *shape = &base->shape;
	const struct fi_info *info = lane->info = provider_find(device, shape, &base->error);

	if (!info || check_immediate(lane))
		return -1;
	lane->receives = MIN(shape->recv_depth, info->rx_attr->size);
	lane->receive_bytes = shape->peer_sends && op_is_send(shape->op) ? shape->size_bytes : 0;
	lane->injects = shape->inline_bytes && shape->size_bytes <= info->tx_attr->inject_size &&
			provider_keeps_order(info, shape);
	size_t tickets = (size_t)shape->queues * (shape->depth + 1 + lane->receives);

	lane->tickets = calloc(tickets, sizeof *lane->tickets);
	if (!lane->tickets)
		return fail_memory(&base->error);
	for (size_t i = 0; i + 1 < tickets; i++)
		lane->tickets[i].next_free = &lane->tickets[i + 1];
	lane->free_tickets = lane->tickets;
	if (check(lane, fi_fabric(info->fabric_attr, &lane->fabric, NULL), "open its fabric") ||
	    check(lane, fi_domain(lane->fabric, lane->info, &lane->domain, NULL), "open its domain") ||
	    open_completion_queue(lane, tickets))
		return -1;
	for_each_queue(queue, base)
		if (lane_flags(base) & LANE_QUIT || open_queue(lane, fabric_queue(queue)))
			return -1;
	return 0;
}

int fabric_describe(struct lane *base, struct address *ours)
{
	struct fabric_lane *lane = fabric_lane(base);
	struct queue_address *address = ours->queues;

	for_each_queue(each, base) {
		const struct fabric_queue *queue = fabric_queue(each);
		size_t bytes = NAME_BYTES - 1;

		if (check(lane, fi_getname(&queue->endpoint->fid, address->name, &bytes), "name an endpoint"))
			return -1;
		address->name_bytes = bytes;
		if (queue->target.mr && !op_is_send(base->shape.op)) {
			address->memory = lane->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR
						  ? (uintptr_t)each->target
						  : 0;
			address->key = fi_mr_key(queue->target.mr);
		}
		address++;
	}
	return 0;
}

int fabric_connect(struct lane *base, const struct address *theirs)
{
	const struct queue_address *address = theirs->queues;

	for_each_queue(each, base) {
		struct fabric_queue *queue = fabric_queue(each);
		int inserted = fi_av_insert(queue->av, address++->name, 1, &queue->peer, 0, NULL);

		if (check(fabric_lane(base), inserted ?: -FI_EADDRNOTAVAIL, "take the peer's address"))
			return -1;
	}
	return 0;
}

/* Both ends have mapped a shared-memory region by now. Without its file, no way of dying leaves it behind. */
static void unlink_region(const struct fabric_queue *queue)
{
	static const char scheme[] = "fi_shm://";
	char name[NAME_BYTES] = "";

	if (fi_getname(&queue->endpoint->fid, name, &(size_t){ sizeof name - 1 }) == 0 &&
	    strncmp(name, scheme, strlen(scheme)) == 0)
		shm_unlink(name + strlen(scheme));
}

int fabric_arm(struct lane *base, const struct address *theirs)
{
	const struct queue_address *address = theirs->queues;

	for_each_queue(each, base) {
		struct fabric_queue *queue = fabric_queue(each);

		queue->remote_memory = address->memory;
		queue->remote_key = address++->key;
		unlink_region(queue);
	}
	return 0;
}

void fabric_report(const struct lane *base, json_t *settings)
{
	const struct fabric_lane *lane = fabric_lane(base);

	json_object_set_new(settings, "provider", text_to_json(lane->info->fabric_attr->prov_name));
	json_object_set_new(settings, "ordered", json_boolean(lane->info->tx_attr->msg_order & FI_ORDER_SAS));
	if (base->shape.sends)
		json_object_set_new(settings, "inline", json_boolean(lane->injects));
	if (shape_receives(&base->shape))
		json_object_set_new(settings, "recv_depth", json_integer(lane->receives));
}

void fabric_close(struct lane *base)
{
	struct fabric_lane *lane = fabric_lane(base);

	for_each_queue(each, base) {
		struct fabric_queue *queue = fabric_queue(each);

		/* Bound memory keeps its endpoint open; otherwise it is the receives that keep memory. */
		if (!binds_memory(lane))
			CLOSE(queue->endpoint);
		CLOSE(queue->source.mr);
		CLOSE(queue->target.mr);
		CLOSE(queue->nothing.mr);
		if (binds_memory(lane))
			CLOSE(queue->endpoint);
		CLOSE(queue->av);
		lane_advance(base, 1);
	}
	CLOSE(lane->cq);
	CLOSE(lane->domain);
	CLOSE(lane->fabric);
	fi_freeinfo(lane->info);
	free(lane->tickets);
}
