/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes a queue pair, and connects it by hand. */
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <string.h>

static uint64_t builder_flag(enum op op)
{
	static const uint64_t flags[OP_COUNT] = {
		[OP_SEND] = IBV_QP_EX_WITH_SEND,
		[OP_SEND_IMM] = IBV_QP_EX_WITH_SEND_WITH_IMM,
		[OP_WRITE] = IBV_QP_EX_WITH_RDMA_WRITE,
		[OP_WRITE_IMM] = IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
		[OP_READ] = IBV_QP_EX_WITH_RDMA_READ,
		[OP_FETCH_ADD] = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
		[OP_CMP_SWAP] = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
	};

	return flags[op];
}

static struct ibv_qp *try_create(struct verbs_worker *worker, struct verbs_queue *queue, bool builds)
{
	static const enum ibv_qp_type types[] = {
		[QP_RC] = IBV_QPT_RC, [QP_UC] = IBV_QPT_UC, [QP_UD] = IBV_QPT_UD
	};
	const struct test_config *cfg = &worker->base.cfg;
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = worker->cq,
		.recv_cq = worker->cq,
		.srq = worker->srq,
		.cap = { .max_send_wr = cfg->depth + SPARE_REQUESTS,
			 .max_recv_wr = worker->srq ? 0 : MAX(cfg->recv_depth, 1),
			 .max_send_sge = cfg->settings->sge,
			 .max_recv_sge = worker->srq ? 0 : 1,
			 .max_inline_data = worker->granted_inline_bytes },
		.qp_type = types[cfg->settings->qp_type],
		.comp_mask = IBV_QP_INIT_ATTR_PD | (builds ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = worker->parent_domain ?: verbs_device(worker)->pd,
		.send_ops_flags = builds ? builder_flag(cfg->op) : 0,
	};

	errno = EINVAL; /* bnxt_re refuses a type or a size without setting it */
	struct ibv_qp *qp = !queue->id ? ibv_create_qp_ex(verbs_device(worker)->context, &attr)
			    : rdma_create_qp_ex(queue->id, &attr) ? NULL
								  : queue->id->qp;

	/* hns grants less inline data than was asked for, where others refuse. */
	if (qp)
		worker->granted_inline_bytes = MIN(worker->granted_inline_bytes, attr.cap.max_inline_data);
	return qp;
}

/* max_qp_wr holds only for the smallest requests: mlx5 counts blocks, and a request can take several. */
static int refused(struct verbs_worker *worker, bool must_build)
{
	const struct test_config *cfg = &worker->base.cfg;
	enum qp_type type = cfg->settings->qp_type;
	const char *what = must_build	   ? "make a queue pair for ibv_wr_* and this operation"
			   : type == QP_UD ? "make a UD queue pair"
			   : type == QP_UC ? "make a UC queue pair"
					   : "make a queue pair";

	if (errno != EINVAL)
		return verbs_cannot(worker, what);
	return fail(&worker->base.error, "device",
		    type == QP_RC ? "lower --depth, --sge or --recv-depth"
				  : "try --qp-type rc, or lower --depth, --sge or --recv-depth",
		    "%s refuses to %s, with room for %u sends and %u receives", worker->device->port.device,
		    what, cfg->depth + SPARE_REQUESTS, cfg->recv_depth);
}

/* The first queue steps down from ibv_wr_* and from inline data until the device agrees; the rest follow. */
static int create(struct verbs_worker *worker, struct verbs_queue *queue, bool first)
{
	bool must_build = worker->builds && worker->base.cfg.settings->post_api == POST_WR;

	queue->qp = try_create(worker, queue, worker->builds);
	if (!queue->qp && first && worker->builds && !must_build) {
		queue->qp = try_create(worker, queue, false);
		worker->builds = !queue->qp;
	}
	if (!queue->qp && first && worker->granted_inline_bytes) {
		/* Less is of use only to a sweep on the same queues. */
		worker->granted_inline_bytes =
			worker->base.cfg.foreign ? (worker->granted_inline_bytes * 3 / 4) & ~7U : 0;
		return create(worker, queue, true);
	}
	if (!queue->qp)
		return refused(worker, must_build);
	queue->builder = worker->builds ? ibv_qp_to_qp_ex(queue->qp) : NULL;
	if (worker->builds && !queue->builder) {
		errno = EOPNOTSUPP;
		if (must_build)
			return verbs_cannot(worker, "post through ibv_wr_*");
		worker->builds = false;
	}
	return 0;
}

static int modify(struct verbs_worker *worker, struct verbs_queue *queue, struct ibv_qp_attr *attr, int mask)
{
	static const char *const states[] = {
		[IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR", [IBV_QPS_RTS] = "RTS"
	};
	int cause = ibv_modify_qp(queue->qp, attr, mask | IBV_QP_STATE);

	if (!cause)
		return 0;
	return fail(&worker->base.error, "connect",
		    attr->qp_state == IBV_QPS_RTR ? "check that the two GIDs' addresses can ping each other"
						  : NULL,
		    "cannot move a queue pair to %s: %s", states[attr->qp_state],
		    strerror(verbs_errno(cause)));
}

static int initialise(struct verbs_worker *worker, struct verbs_queue *queue)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = verbs_device(worker)->pkey_index,
		.port_num = worker->device->port.number,
		.qkey = UD_QKEY,
		.qp_access_flags = verbs_remote_access(&worker->base.cfg),
	};

	/* Any start will do; one that differs between runs keeps a stray old packet from being taken. */
	queue->psn = rdmm_monotonic_ns() & PSN_MASK;
	return modify(worker, queue, &attr,
		      IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			      (uses_datagrams(worker) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
}

static union ibv_gid group_gid(const struct verbs_worker *worker)
{
	union ibv_gid gid;

	memcpy(gid.raw, &worker->base.cfg.settings->tuning.multicast, sizeof gid.raw);
	return gid;
}

static int join_group(struct verbs_worker *worker, struct verbs_queue *queue)
{
	union ibv_gid gid = group_gid(worker);

	if (!ip_is_set(&worker->base.cfg.settings->tuning.multicast) || !config_receives(&worker->base.cfg))
		return 0;
	errno = ibv_attach_mcast(queue->qp, &gid, 0);
	queue->joined = !errno;
	return queue->joined ? 0 : verbs_cannot(worker, "join a multicast group");
}

int verbs_queue_open(struct verbs_worker *worker, struct verbs_queue *queue)
{
	if (create(worker, queue, !worker->opened_queues++) || (!queue->id && initialise(worker, queue)))
		return -1;
	worker_advance(&worker->base, 1);
	return verbs_stock_receives(worker, queue) ?: join_group(worker, queue);
}

static void index_by_number(struct verbs_worker *worker)
{
	for_each_queue(queue, &worker->base) {
		uint32_t slot = verbs_queue(queue)->qp->qp_num;

		while (worker->by_number[slot & worker->number_mask])
			slot++;
		worker->by_number[slot & worker->number_mask] = verbs_queue(queue);
	}
}

struct ibv_ah_attr verbs_route(const struct verbs_worker *worker, const struct verbs_queue *queue)
{
	const struct test_config *cfg = &worker->base.cfg;

	return verbs_route_of(worker->device, cfg->settings,
			      cfg->first_queue + queue_index(&worker->base, &queue->base));
}

struct ibv_ah_attr verbs_route_of(const struct device *device, const struct settings *s, uint32_t index)
{
	const struct port *port = &device->port, *peer = &device->peer;
	struct ibv_ah_attr route = {
		.grh = { .flow_label =
				 s->flow_labels.count ? s->flow_labels.item[index % s->flow_labels.count] : 0,
			 .sgid_index = port->gid_index,
			 .hop_limit = s->tuning.hop_limit ?: HOP_LIMIT,
			 .traffic_class = s->tclass },
		.dlid = peer->lid,
		.sl = s->sl,
		.static_rate = s->tuning.static_rate,
		/* Inside an InfiniBand subnet the global header is only overhead, unless something in it is
		   wanted. */
		.is_global = port->link != LINK_IB || port->needs_grh || peer->needs_grh || port->gid_index ||
			     peer->gid_index || s->tuning.global_route || s->tclass || s->flow_labels.count ||
			     !ip_shares_prefix(&port->gid, &peer->gid, 64),
		.port_num = port->number,
	};

	memcpy(route.grh.dgid.raw, &peer->gid, sizeof peer->gid);
	return route;
}

int verbs_queue_aim_datagrams(struct verbs_worker *worker, struct verbs_queue *queue,
			      struct ibv_ah_attr *route)
{
	queue->ah = ibv_create_ah(verbs_device(worker)->pd, route);
	return queue->ah ? 0 : verbs_cannot(worker, "make an address handle");
}

uint32_t verbs_reads_served(const struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;

	return MIN(op_fetches(cfg->op) ? cfg->settings->reads : 1,
		   (uint64_t)MIN(verbs_device(worker)->attr.max_qp_rd_atom, UINT8_MAX));
}

static int connect_by_hand(struct verbs_worker *worker, struct verbs_queue *queue,
			   const struct queue_address *theirs)
{
	const struct settings *s = worker->base.cfg.settings;
	int receiving = 0, sending = IBV_QP_SQ_PSN;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = __builtin_ctz(verbs_device(worker)->mtu / 128),
		.dest_qp_num = theirs->number,
		.rq_psn = theirs->psn & PSN_MASK,
		.sq_psn = queue->psn,
		.ah_attr = verbs_route(worker, queue),
		.max_dest_rd_atomic = verbs_reads_served(worker),
		.max_rd_atomic = worker->reads,
		.min_rnr_timer = rnr_timer(s),
		.timeout = s->qp_timeout,
		.retry_cnt = s->retries,
		.rnr_retry = RNR_RETRY_FOREVER,
	};

	if (s->qp_type != QP_UD)
		receiving = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (s->qp_type == QP_RC) {
		receiving |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		sending |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	}
	queue->remote_qpn = theirs->number;
	queue->remote_qkey = UD_QKEY;
	if (s->qp_type == QP_UD && verbs_queue_aim_datagrams(worker, queue, &attr.ah_attr))
		return -1;
	if (modify(worker, queue, &attr, receiving))
		return -1;
	attr.qp_state = IBV_QPS_RTS;
	worker_advance(&worker->base, 1);
	return modify(worker, queue, &attr, sending);
}

/* rdma_cm may have lowered the number, and mlx5 rounds it up to a power of two. */
static void learn_reads(struct verbs_worker *worker)
{
	struct ibv_qp_attr attr = { 0 };

	if (ibv_query_qp(verbs_queue(worker->base.queues)->qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC,
			 &(struct ibv_qp_init_attr){ 0 }) == 0)
		worker->reads = attr.max_rd_atomic ?: worker->reads;
}

int verbs_connect(struct worker *base, const struct address *theirs)
{
	struct verbs_worker *worker = verbs_worker(base);
	const struct queue_address *address = theirs->queues;
	bool cm = uses_cm(worker->device);

	/* Through rdma_cm, a foreign peer states its limit only as it connects. */
	worker->reads = MIN(MIN(theirs->reads ?: verbs_reads_served(worker), base->cfg.settings->reads),
			    (uint64_t)MIN(verbs_device(worker)->attr.max_qp_init_rd_atom, UINT8_MAX));
	if (cm && cm_connect(worker, theirs))
		return -1;
	for_each_queue(queue, base)
		if (!cm && (worker_flags(base) & WORKER_QUIT ||
			    connect_by_hand(worker, verbs_queue(queue), address++)))
			return -1;
	if (op_fetches(base->cfg.op))
		learn_reads(worker);
	if (worker->by_number)
		index_by_number(worker);
	return cm && uses_datagrams(worker) && !base->cfg.dials ? verbs_await_introductions(worker) : 0;
}

void verbs_queue_close(struct verbs_worker *worker, struct verbs_queue *queue)
{
	union ibv_gid gid = group_gid(worker);

	if (queue->joined)
		ibv_detach_mcast(queue->qp, &gid, 0);
	if (queue->id && queue->qp) {
		if (queue->qp->qp_type == IBV_QPT_RC)
			rdma_disconnect(queue->id);
		rdma_destroy_qp(queue->id);
	} else if (queue->qp) {
		ibv_destroy_qp(queue->qp);
	}
	if (queue->ah)
		ibv_destroy_ah(queue->ah);
	if (queue->id)
		rdma_destroy_id(queue->id);
	*queue = (struct verbs_queue){ queue->base, .regions = queue->regions };
}
