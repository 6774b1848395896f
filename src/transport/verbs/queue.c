/* SPDX-License-Identifier: BSD-2-Clause */
/* A worker's QPs: sizes them for the test, and connects them without rdma_cm. */
#include "transport/verbs/verbs.h"
#include "util/text.h"

#include <string.h>

enum { MULTICAST_QPN = 0xffffff };

static int try_create(struct verbs_worker *worker, struct verbs_queue *queue, bool builds)
{
	static const uint64_t builder_flags[OP_COUNT] = {
		[OP_SEND] = IBV_QP_EX_WITH_SEND,
		[OP_SEND_IMM] = IBV_QP_EX_WITH_SEND_WITH_IMM,
		[OP_WRITE] = IBV_QP_EX_WITH_RDMA_WRITE,
		[OP_WRITE_IMM] = IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
		[OP_READ] = IBV_QP_EX_WITH_RDMA_READ,
		[OP_FETCH_ADD] = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
		[OP_CMP_SWAP] = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
	};
	const struct test_config *cfg = &worker->base.cfg;
	bool receives = !worker->srq && !worker->xrcd;
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = worker->cq,
		.recv_cq = worker->xrcd ? NULL : worker->cq,
		.srq = worker->xrcd ? NULL : worker->srq,
		.cap = { .max_send_wr = cfg->depth + SPARE_REQUESTS,
			 .max_recv_wr = receives ? MAX(cfg->recv_depth, 1) : 0,
			 .max_send_sge = cfg->settings->sge,
			 .max_recv_sge = receives,
			 .max_inline_data = worker->granted_inline_bytes },
		.comp_mask = builds ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0,
		.pd = worker->parent_domain ?: verbs_device(worker)->pd,
		.send_ops_flags = builds ? builder_flags[cfg->op] : 0,
	};

	queue->conn.srd = (struct srd_options){ cfg->settings->sl, cfg->unsolicited };
	if (qp_create(&queue->conn, cfg->settings->qp_type, &attr, queue->conn.id != NULL))
		return -1;
	/* hns grants less inline data than was asked for, where others refuse. */
	worker->granted_inline_bytes = MIN(worker->granted_inline_bytes, attr.cap.max_inline_data);
	queue->builder = builds ? ibv_qp_to_qp_ex(queue->conn.qp) : NULL;
	worker->builds = queue->builder != NULL;
	return 0;
}

/* max_qp_wr holds only for the smallest requests: mlx5 counts blocks, and a request can take several. */
static int refused(struct verbs_worker *worker, bool must_build)
{
	const struct test_config *cfg = &worker->base.cfg;
	const char *label = settings_qp(cfg->settings)->label;
	bool is_default = cfg->settings->qp_type == QP_RC;
	bool could_be_rc = !is_default && worker->device->port.link != LINK_EFA;
	const char *what = is_default ? "make a queue pair" : FORMAT("make a %s queue pair", label);

	if (must_build)
		what = "make a queue pair for ibv_wr_* and this operation";
	if (errno != EINVAL)
		return verbs_cannot(worker, what);
	return fail(&worker->base.error, cfg->settings->swept ? "unsupported" : "device",
		    could_be_rc ? "try --qp-type rc, or lower --depth, --sge or --recv-depth"
				: "lower --depth, --sge or --recv-depth",
		    "%s refuses to %s, with room for %u sends and %u receives", worker->device->port.device,
		    what, cfg->depth + SPARE_REQUESTS, cfg->recv_depth);
}

/* The first QP steps down from ibv_wr_* and from inline data until the device agrees; the rest follow. */
static int create(struct verbs_worker *worker, struct verbs_queue *queue, bool first)
{
	const struct test_config *cfg = &worker->base.cfg;
	/* A struct ibv_send_wr has room for an address handle or for remote memory, but not for both. */
	bool needs_both = uses_datagrams(worker) && !op_is_send(cfg->op);
	bool must_build = worker->builds && (cfg->settings->post_api == POST_WR || needs_both);

	while (try_create(worker, queue, worker->builds)) {
		if (first && worker->builds && !must_build && try_create(worker, queue, false) == 0)
			break;
		if (!first || !worker->granted_inline_bytes)
			return refused(worker, must_build);
		/* Less is of use only to a sweep on the same QPs. */
		worker->granted_inline_bytes =
			worker->base.cfg.resizes ? (worker->granted_inline_bytes * 3 / 4) & ~7U : 0;
	}
	errno = EOPNOTSUPP;
	return must_build && !worker->builds ? verbs_cannot(worker, "post through ibv_wr_*") : 0;
}

struct ibv_qp_attr verbs_queue_attributes(const struct verbs_worker *worker, const struct verbs_queue *queue)
{
	const struct test_config *cfg = &worker->base.cfg;
	struct ibv_qp_attr attr = qp_attributes(worker->device, cfg->settings,
						cfg->first_queue + queue_index(&worker->base, &queue->base));

	attr.qp_access_flags = verbs_remote_access(cfg);
	return attr;
}

static int move(struct verbs_worker *worker, const struct verbs_conn *conn, enum ibv_qp_state state,
		struct ibv_qp_attr *attr)
{
	static const char *const states[] = {
		[IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR", [IBV_QPS_RTS] = "RTS"
	};

	worker_advance(&worker->base, 1);
	errno = qp_move(conn, worker->base.cfg.settings->qp_type, state, attr);
	if (!errno)
		return 0;
	return fail(&worker->base.error, "connect",
		    state == IBV_QPS_RTR ? "check that the two GIDs' addresses can ping each other" : NULL,
		    "cannot move a queue pair to %s: %m", states[state]);
}

/* With sync messages, the leading end sends to the group, and the other answers it directly. */
static int join_group(struct verbs_worker *worker, struct verbs_queue *queue)
{
	const struct test_config *cfg = &worker->base.cfg;
	bool listens = cfg->syncs ? !cfg->leads : config_receives(cfg);

	if (!ip_is_set(&cfg->settings->multicast))
		return 0;
	if (worker->device->port.link == LINK_IB)
		return fail(
			&worker->base.error, "unsupported", NULL,
			"multicast on InfiniBand needs a join at the subnet manager, which rdmameter lacks");
	memcpy(worker->group.raw, &cfg->settings->multicast, sizeof worker->group.raw);
	if (listens && (errno = ibv_attach_mcast(queue->conn.qp, &worker->group, 0)))
		return verbs_cannot(worker, "join a multicast group");
	queue->joined = listens;
	return 0;
}

int verbs_create_srq(struct verbs_worker *worker, struct ibv_srq **srq)
{
	struct ibv_pd *pd = worker->parent_domain ?: verbs_device(worker)->pd;
	struct ibv_srq_attr sizes = { .max_wr = MAX(worker->base.cfg.recv_depth, 1), .max_sge = 1 };
	struct ibv_srq_init_attr_ex xrc = {
		.attr = sizes,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
			     IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = pd,
		.xrcd = worker->xrcd,
		.cq = worker->cq,
	};

	if (worker->xrcd)
		*srq = ibv_create_srq_ex(pd->context, &xrc);
	else
		*srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = sizes });
	return *srq ? 0 : verbs_cannot(worker, "make a shared receive queue");
}

/* Unless all share one, each has an SRQ of its own, which keeps its messages apart as RC's receive queue
 * does. */
static int open_target(struct verbs_worker *worker, struct verbs_queue *queue, struct ibv_qp_attr *attr)
{
	if (!worker->srq && verbs_create_srq(worker, &queue->own_receives.srq))
		return -1;
	errno = qp_create_target(&queue->target, worker->xrcd);
	if (errno)
		return verbs_cannot(worker, "make an XRC queue pair that receives");
	return move(worker, &queue->target, IBV_QPS_INIT, attr);
}

int verbs_queue_open(struct verbs_worker *worker, struct verbs_queue *queue)
{
	struct ibv_qp_attr attr = verbs_queue_attributes(worker, queue);

	/* Any start will do; one that differs between runs keeps a stray old packet from being taken. */
	queue->psn = rdmm_monotonic_ns() & PSN_MASK;
	worker_advance(&worker->base, 1);
	if (worker_flags(&worker->base) & WORKER_QUIT || create(worker, queue, !worker->opened_queues++))
		return -1;
	if (!queue->conn.id && move(worker, &queue->conn, IBV_QPS_INIT, &attr))
		return -1;
	if (worker->xrcd && open_target(worker, queue, &attr))
		return -1;
	return verbs_fill_receives(worker, queue) ? -1 : join_group(worker, queue);
}

/* Due once the QP is there to stay, since nothing is taken out of the table. */
void verbs_queue_index_by_number(struct verbs_worker *worker, struct verbs_queue *queue)
{
	uint32_t slot = (queue->target.qp ?: queue->conn.qp)->qp_num;

	queue->receiver_qpn = slot;
	if (!worker->by_number)
		return;
	while (worker->by_number[slot & worker->number_mask])
		slot++;
	worker->by_number[slot & worker->number_mask] = queue;
}

int verbs_queue_create_ah(struct verbs_worker *worker, struct verbs_queue *queue, struct ibv_ah_attr *route,
			  uint32_t qpn, uint32_t qkey)
{
	queue->remote_qpn = qpn;
	queue->remote_qkey = qkey;
	queue->ah = ibv_create_ah(verbs_device(worker)->pd, route);
	return queue->ah ? 0 : verbs_cannot(worker, "make an address handle");
}

static int make_ready(struct verbs_worker *worker, const struct verbs_conn *conn, struct ibv_qp_attr *attr)
{
	if (move(worker, conn, IBV_QPS_RTR, attr))
		return -1;
	return move(worker, conn, IBV_QPS_RTS, attr);
}

/* Each half faces the peer's other half. A peer that only sends or only receives may have just one. */
static int connect_halves(struct verbs_worker *worker, struct verbs_queue *queue, struct ibv_qp_attr *attr,
			  const struct queue_address *theirs)
{
	queue->remote_srqn = theirs->srq_number;
	if (theirs->number && make_ready(worker, &queue->target, attr))
		return -1;
	attr->dest_qp_num = theirs->target_number;
	return theirs->target_number ? make_ready(worker, &queue->conn, attr) : 0;
}

int verbs_queue_connect(struct verbs_worker *worker, struct verbs_queue *queue,
			const struct queue_address *theirs)
{
	const struct test_config *cfg = &worker->base.cfg;
	struct ibv_qp_attr attr = verbs_queue_attributes(worker, queue);

	verbs_queue_index_by_number(worker, queue);
	attr.dest_qp_num = theirs->number;
	attr.rq_psn = theirs->psn & PSN_MASK;
	attr.sq_psn = queue->psn;
	attr.max_dest_rd_atomic = verbs_reads_served(worker);
	attr.max_rd_atomic = worker->reads;
	if (cfg->syncs && cfg->leads && ip_is_set(&cfg->settings->multicast)) {
		attr.ah_attr.grh.dgid = worker->group;
		attr.dest_qp_num = MULTICAST_QPN;
	}
	if (uses_datagrams(worker) &&
	    verbs_queue_create_ah(worker, queue, &attr.ah_attr, attr.dest_qp_num, UD_QKEY))
		return -1;
	if (worker->xrcd)
		return connect_halves(worker, queue, &attr, theirs);
	return make_ready(worker, &queue->conn, &attr);
}

void verbs_queue_close(struct verbs_worker *worker, struct verbs_queue *queue)
{
	if (queue->joined)
		ibv_detach_mcast(queue->conn.qp, &worker->group, 0);
	cm_release(&worker->cm, &queue->conn);
	qp_destroy(&queue->target);
	if (queue->own_receives.srq)
		ibv_destroy_srq(queue->own_receives.srq);
	if (queue->ah)
		ibv_destroy_ah(queue->ah);
	*queue = (struct verbs_queue){ queue->base, .regions = queue->regions };
}
