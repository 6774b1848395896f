/* SPDX-License-Identifier: BSD-2-Clause */
/* Connects a worker's QPs through rdma_cm. */
#include "transport/verbs/ports.h"
#include "transport/verbs/verbs.h"

#include <sched.h>
#include <string.h>

enum { DIALS_AT_ONCE = 64, MAX_REDIALS = 100, REDIAL_MS = 50 };

/* Whether its QPs have a path and timers, which datagrams and iWARP lack. */
static bool has_ib_path(const struct verbs_worker *worker)
{
	return !uses_datagrams(worker) && worker->device->port.link != LINK_IWARP;
}

static struct verbs_conn *admit(struct cm *cm, const struct rdma_cm_event *request)
{
	struct verbs_worker *worker = container_of(cm, struct verbs_worker, cm);
	struct in6_addr from = ip_from_socket(rdma_get_peer_addr(request->id));
	struct request_data theirs = { 0 };
	uint32_t index = worker->opened_queues;

	if (!worker->base.cfg.cm_anonymous) {
		if (request->param.conn.private_data_len < sizeof theirs ||
		    !ip_equal(&from, &worker->device->peer.address))
			return NULL;
		memcpy(&theirs, request->param.conn.private_data, sizeof theirs);
		index = be32toh(theirs.ordinal) - 1;
	}
	if (index >= worker->base.cfg.queues || verbs_queue_at(worker, index)->conn.id)
		return NULL;
	verbs_queue_at(worker, index)->remote_qpn = be32toh(theirs.qpn);
	return &verbs_queue_at(worker, index)->conn;
}

static int open_qp(struct cm *cm, const struct cm_event *event, struct rdma_conn_param *ours)
{
	struct verbs_worker *worker = container_of(cm, struct verbs_worker, cm);
	struct verbs_queue *queue = container_of(event->conn, struct verbs_queue, conn);
	const struct rdma_conn_param *theirs = &event->raw.param.conn;

	if (verbs_queue_open(worker, queue))
		return -1;
	ours->responder_resources = verbs_reads_served(worker);
	if (!cm->dials && !cm->datagrams) {
		ours->responder_resources = MIN(ours->responder_resources, theirs->responder_resources);
		worker->reads = MIN(worker->reads, theirs->initiator_depth);
	}
	ours->initiator_depth = worker->reads;
	ours->retry_count = worker->base.cfg.settings->retries;
	if (cm->dials && !worker->base.cfg.cm_anonymous) {
		worker->request =
			(struct request_data){ htobe32(queue_index(&worker->base, &queue->base) + 1),
					       htobe32(queue->conn.qp->qp_num) };
		ours->private_data = &worker->request;
		ours->private_data_len = sizeof worker->request;
	}
	return 0;
}

int verbs_cm_open(struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;
	const struct port *port = &worker->device->port;
	struct in6_addr ip = port->address;
	struct cm *cm = &worker->cm;

	*cm = (struct cm){ .err = &worker->base.error,
			   .port = port,
			   .dials = cfg->dials,
			   .datagrams = uses_datagrams(worker),
			   .sets_ack_timeout = has_ib_path(worker),
			   .ack_timeout = cfg->settings->qp_timeout,
			   .tos = cfg->settings->tclass,
			   .resolve_ms = CM_RESOLVE_MS,
			   .admit = admit,
			   .open_qp = open_qp };
	/* An anonymous peer dials whichever address it reached us at. */
	if (!cfg->dials && cfg->cm_anonymous)
		ip_parse(ip_is_v4(&ip) ? "0.0.0.0" : "::", &ip);
	ip_to_socket(&ip, cfg->dials ? 0 : cfg->settings->cm_port, port->interface, &cm->from);
	if (cm_open(cm))
		return cm_fail(cm, "open a channel");
	return cfg->dials ? 0 : cm_listen(cm, "connect");
}

/* An anonymous listener that must answer datagrams learns each QP's address from a first one. */
static bool needs_first_datagram(const struct test_config *cfg)
{
	return settings_qp(cfg->settings)->datagram && cfg->cm_anonymous && cfg->sends && cfg->peer_sends;
}

static int await_completion(struct verbs_worker *worker, struct ibv_wc *wc)
{
	int found;

	while (!(found = ibv_poll_cq(worker->cq, 1, wc))) {
		if (worker_flags(&worker->base) & WORKER_QUIT)
			return -1;
		sched_yield();
	}
	worker_advance(&worker->base, 1);
	if (found < 0 || wc->status != IBV_WC_SUCCESS)
		return fail(&worker->base.error, "connect", NULL, "the first datagram failed: %s",
			    found < 0 ? "cannot poll" : ibv_wc_status_str(wc->status));
	return 0;
}

/* Due as soon as @queue is connected: the listener may take no further request until it has this. */
static int send_first_datagram(struct verbs_worker *worker, const struct verbs_queue *queue)
{
	struct ibv_sge entry = { (uintptr_t)queue->base.source, FIRST_DATAGRAM_BYTES,
				 queue->regions->source->lkey };
	struct ibv_send_wr *bad, request = {
		.sg_list = &entry,
		.num_sge = 1,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htobe32(queue->conn.qp->qp_num),
		.wr.ud = { queue->ah, queue->remote_qpn, queue->remote_qkey },
	};

	if ((errno = ibv_post_send(queue->conn.qp, &request, &bad)))
		return fail(&worker->base.error, "connect", NULL, "cannot send the first datagram: %m");
	return await_completion(worker, &(struct ibv_wc){ 0 });
}

static int take_first_datagram(struct verbs_worker *worker)
{
	struct ibv_ah_attr route;
	struct ibv_wc wc;

	if (await_completion(worker, &wc))
		return -1;
	struct verbs_queue *queue = verbs_receiver(worker, &wc);
	struct ibv_recv_wr *chain = queue->receives->chain, *one = chain + worker->base.cfg.recv_batch - 1;

	errno = EALREADY;
	if (queue->ah ||
	    ibv_init_ah_from_wc(verbs_device(worker)->context, worker->device->port.number, &wc,
				(struct ibv_grh *)(uintptr_t)chain->sg_list->addr, &route) ||
	    (errno = qp_post_receives(queue->conn.qp, worker->srq, one)))
		return fail(&worker->base.error, "connect", NULL,
			    "cannot answer the peer's first datagram: %m");
	return verbs_queue_create_ah(worker, queue, &route, wc.src_qp, RDMA_UDP_QKEY);
}

static int on_established(struct verbs_worker *worker, struct verbs_queue *queue, struct rdma_ud_param *peer)
{
	const struct test_config *cfg = &worker->base.cfg;

	verbs_queue_index_by_number(worker, queue);
	if (has_ib_path(worker) && cfg->recv_depth)
		qp_set_rnr_timer(queue->conn.qp, cfg->settings);
	if (!uses_datagrams(worker) || (!cfg->dials && cfg->cm_anonymous))
		return 0;
	if (!cfg->dials)
		*peer = (struct rdma_ud_param){ .ah_attr = verbs_queue_attributes(worker, queue).ah_attr,
						.qp_num = queue->remote_qpn,
						.qkey = RDMA_UDP_QKEY };
	if (verbs_queue_create_ah(worker, queue, &peer->ah_attr, peer->qp_num, peer->qkey))
		return -1;
	return needs_first_datagram(cfg) ? send_first_datagram(worker, queue) : 0;
}

/* An anonymous peer may start to listen only after it has said that it is ready. */
static int on_failure(struct verbs_worker *worker, struct verbs_queue *queue,
		      const struct rdma_cm_event *event, uint32_t redials)
{
	const struct test_config *cfg = &worker->base.cfg;
	bool refused = event->event == RDMA_CM_EVENT_REJECTED || event->event == RDMA_CM_EVENT_UNREACHABLE;

	if (!refused || !cfg->cm_anonymous || !cfg->dials || redials >= MAX_REDIALS * cfg->queues)
		return fail(&worker->base.error, "connect",
			    "check that RDMA packets pass between the two addresses",
			    "rdma_cm reported %s, status %d", rdma_event_str(event->event), event->status);
	verbs_queue_close(worker, queue);
	/* The refusal flushed its receives, and a device need not take their completions away with it. */
	while (ibv_poll_cq(worker->cq, 1, &(struct ibv_wc){ 0 }) > 0)
		;
	if (redials % MIN(cfg->queues, DIALS_AT_ONCE) == 0)
		worker_wait_for(&worker->base, -1, REDIAL_MS);
	return cm_dial(&worker->cm, &queue->conn);
}

static int await_event(struct verbs_worker *worker, struct cm_event *event)
{
	int got;

	while (!(got = cm_next(&worker->cm, event)))
		if (worker_wait_for(&worker->base, worker->cm.channel->fd, -1) < 0 ||
		    worker_flags(&worker->base) & WORKER_QUIT)
			return -1;
	worker_advance(&worker->base, 1);
	return MIN(got, 0);
}

/* What a result prints must be what the connection got, not what was expected of it. */
static int read_path(struct verbs_worker *worker, const struct verbs_conn *conn)
{
	struct verbs_device *device = verbs_device(worker);
	struct port *port = &worker->device->port;
	struct ibv_gid_entry entry;
	struct ibv_qp_attr attr;

	/* The QP has the route's MTU. Asked for it, bnxt_re answers 256 whatever it is. */
	if (conn->id->route.num_paths)
		device->mtu = mtu_bytes(conn->id->route.path_rec->mtu);
	if (ibv_query_qp(conn->qp, &attr, IBV_QP_AV, &(struct ibv_qp_init_attr){ 0 }) ||
	    !attr.ah_attr.is_global || attr.ah_attr.grh.sgid_index == port->gid_index)
		return 0;
	if (worker->base.cfg.settings->gid != UNSET)
		return fail(&worker->base.error, "wrong_device",
			    "leave the GID to rdma_cm, or leave --cm out", "rdma_cm chose GID %d, not %d",
			    attr.ah_attr.grh.sgid_index, port->gid_index);
	if (ibv_query_gid_ex(device->context, port->number, attr.ah_attr.grh.sgid_index, &entry, 0) == 0) {
		port->gid_index = (int)entry.gid_index;
		port->link = link_of_gid(device->context, &entry);
		memcpy(&port->gid, entry.gid.raw, sizeof port->gid);
	}
	return 0;
}

int verbs_cm_connect(struct verbs_worker *worker, const struct address *theirs)
{
	const struct test_config *cfg = &worker->base.cfg;
	uint32_t dialled = 0, connected = 0, redials = 0;
	struct cm_event event;

	ip_to_socket(&worker->device->peer.address, cfg->settings->cm_port ?: theirs->cm_port,
		     worker->device->port.interface, &worker->cm.to);
	while (connected < cfg->queues) {
		while (cfg->dials && dialled < MIN(cfg->queues, connected + DIALS_AT_ONCE))
			if (cm_dial(&worker->cm, &verbs_queue_at(worker, dialled++)->conn))
				return -1;
		if (await_event(worker, &event))
			return -1;
		struct verbs_queue *queue = container_of(event.conn, struct verbs_queue, conn);
		bool established = event.step == STEP_ESTABLISH;

		connected += established;
		if (established ? on_established(worker, queue, &event.raw.param.ud)
				: on_failure(worker, queue, &event.raw, redials++))
			return -1;
	}
	for (uint32_t i = 0; needs_first_datagram(cfg) && !cfg->dials && i < cfg->queues; i++)
		if (take_first_datagram(worker))
			return -1;
	return has_ib_path(worker) ? read_path(worker, &verbs_queue_at(worker, 0)->conn) : 0;
}
