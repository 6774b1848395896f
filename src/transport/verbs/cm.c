/* SPDX-License-Identifier: BSD-2-Clause */
/* Connects a worker's queue pairs through rdma_cm. */
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum { DIALS_AT_ONCE = 64, RESOLVE_MS = 2000, BACKLOG = 1024, MAX_REDIALS = 100, REDIAL_MS = 50 };

/* A request's private data, big-endian. */
struct introduction {
	uint32_t place; /* the queue's index plus one, since requests can overtake each other */
	uint32_t qpn;	/* which the listener of a datagram queue learns in no other way */
};

struct dialling {
	struct verbs_worker *worker;
	const struct address *theirs;
	uint32_t started, connected, redials;
};

static int cm_failed(struct verbs_worker *worker, const char *call)
{
	return fail(&worker->base.error, "connect", errno == EMFILE ? "raise 'ulimit -n'" : NULL,
		    "%s failed: %m", call);
}

static int new_id(struct verbs_worker *worker, void *context, struct rdma_cm_id **id)
{
	if (rdma_create_id(worker->cm_channel, id, context,
			   uses_datagrams(worker) ? RDMA_PS_UDP : RDMA_PS_TCP))
		return cm_failed(worker, "rdma_create_id");
	return 0;
}

static int set_path_options(struct verbs_worker *worker, struct rdma_cm_id *id)
{
	uint8_t tos = worker->base.cfg.settings->tclass, timeout = worker->base.cfg.settings->qp_timeout;

	if (tos && rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos))
		return cm_failed(worker, "setting the traffic class");
	if (!uses_datagrams(worker) && worker->device->port.link != LINK_IWARP &&
	    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout))
		return cm_failed(worker, "setting the retransmission time-out");
	return 0;
}

int cm_open(struct verbs_worker *worker)
{
	const struct port *port = &worker->device->port;
	struct in6_addr any = in6addr_any;
	struct sockaddr_storage address;

	worker->cm_channel = rdma_create_event_channel();
	if (!worker->cm_channel)
		return cm_failed(worker, "rdma_create_event_channel");
	fcntl(worker->cm_channel->fd, F_SETFL, O_NONBLOCK);
	if (worker->base.cfg.dials)
		return 0;
	/* A foreign peer dials whichever address it reached us at. */
	if (worker->base.cfg.foreign && ip_is_v4(&port->address))
		ip_parse("0.0.0.0", &any);
	ip_to_socket(worker->base.cfg.foreign ? &any : &port->address,
		     worker->base.cfg.settings->tuning.cm_port, port->interface, &address);
	if (new_id(worker, NULL, &worker->listener))
		return -1;
	if (rdma_bind_addr(worker->listener, (struct sockaddr *)&address))
		return cm_failed(worker, "rdma_bind_addr");
	return rdma_listen(worker->listener, BACKLOG) ? cm_failed(worker, "rdma_listen") : 0;
}

static int dial(struct dialling *dialling, struct verbs_queue *queue)
{
	struct verbs_worker *worker = dialling->worker;
	uint16_t cm_port = worker->base.cfg.settings->tuning.cm_port ?: dialling->theirs->cm_port;
	const struct port *port = &worker->device->port;
	struct sockaddr_storage from, to;

	ip_to_socket(&port->address, 0, port->interface, &from);
	ip_to_socket(&worker->device->peer.address, cm_port, port->interface, &to);
	if (new_id(worker, queue, &queue->id) || set_path_options(worker, queue->id))
		return -1;
	if (rdma_resolve_addr(queue->id, (struct sockaddr *)&from, (struct sockaddr *)&to, RESOLVE_MS))
		return cm_failed(worker, "rdma_resolve_addr");
	return 0;
}

static int dial_next(struct dialling *dialling)
{
	return dial(dialling, verbs_queue(worker_queue(&dialling->worker->base, dialling->started++)));
}

/* A foreign server starts to listen only after it has said that it is ready. */
static int redial(struct dialling *dialling, struct verbs_queue *queue)
{
	verbs_queue_close(dialling->worker, queue);
	/* The refusal flushed its receives, and a device need not take their completions away with it. */
	while (ibv_poll_cq(dialling->worker->cq, 1, &(struct ibv_wc){ 0 }) > 0)
		;
	if (dialling->redials++ % MIN(dialling->worker->base.cfg.queues, DIALS_AT_ONCE) == 0)
		worker_wait_for(&dialling->worker->base, -1, REDIAL_MS);
	return dial(dialling, queue);
}

/* rdma_cm follows the routing table, which may lead over another device than the one that was chosen. */
static int check_device(struct verbs_worker *worker, const struct rdma_cm_id *id)
{
	const struct port *port = &worker->device->port;

	if (id->verbs == verbs_device(worker)->context && id->port_num == port->number)
		return 0;
	return fail(&worker->base.error, "wrong_device",
		    "name that device, or give each port an address of its own",
		    "rdma_cm routes %s over %s:%d, not %s:%d", ip_show(&port->address).text,
		    ibv_get_device_name(id->verbs->device), id->port_num, port->device, port->number);
}

static struct rdma_conn_param parameters(const struct verbs_worker *worker)
{
	return (struct rdma_conn_param){
		.responder_resources = verbs_reads_served(worker),
		.initiator_depth = worker->reads,
		.retry_count = worker->base.cfg.settings->retries,
		.rnr_retry_count = RNR_RETRY_FOREVER,
	};
}

static int request(struct verbs_worker *worker, struct verbs_queue *queue)
{
	struct rdma_conn_param ours = parameters(worker);

	if (verbs_queue_open(worker, queue))
		return -1;
	ours.private_data = &(struct introduction){ htobe32(queue_index(&worker->base, &queue->base) + 1),
						    htobe32(queue->qp->qp_num) };
	ours.private_data_len = worker->base.cfg.foreign ? 0 : sizeof(struct introduction);
	return rdma_connect(queue->id, &ours) ? cm_failed(worker, "rdma_connect") : 0;
}

static int accept_request(struct dialling *dialling, const struct rdma_cm_event *event,
			  const struct introduction *theirs)
{
	bool foreign = dialling->worker->base.cfg.foreign;
	struct rdma_cm_id *id = event->id;
	struct verbs_worker *worker = dialling->worker;
	struct in6_addr from = ip_from_socket(rdma_get_peer_addr(id));
	uint32_t index = foreign ? dialling->started++ : be32toh(theirs->place) - 1;
	struct verbs_queue *queue =
		index < worker->base.cfg.queues ? verbs_queue(worker_queue(&worker->base, index)) : NULL;
	struct rdma_conn_param ours = parameters(worker);

	if (!queue || queue->id || !(foreign || ip_equal(&from, &worker->device->peer.address))) {
		rdma_reject(id, NULL, 0);
		rdma_destroy_id(id);
		return 0;
	}
	if (!uses_datagrams(worker)) {
		ours.responder_resources =
			MIN(ours.responder_resources, event->param.conn.responder_resources);
		worker->reads = ours.initiator_depth =
			MIN(ours.initiator_depth, event->param.conn.initiator_depth);
	}
	queue->id = id;
	id->context = queue;
	if (check_device(worker, id) || set_path_options(worker, id) || verbs_queue_open(worker, queue))
		return -1;
	if (rdma_accept(id, &ours))
		return cm_failed(worker, "rdma_accept");
	if (!uses_datagrams(worker))
		return 0;
	dialling->connected++;
	if (foreign)
		return 0;
	struct ibv_ah_attr route = verbs_route(worker, queue);
	queue->remote_qpn = be32toh(theirs->qpn);
	queue->remote_qkey = RDMA_UDP_QKEY;
	return verbs_queue_aim_datagrams(worker, queue, &route);
}

static int handle(struct dialling *dialling, struct rdma_cm_event *event, const struct introduction *theirs)
{
	struct verbs_worker *worker = dialling->worker;
	struct verbs_queue *queue = event->id->context;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (check_device(worker, event->id))
			return -1;
		return rdma_resolve_route(event->id, RESOLVE_MS) ? cm_failed(worker, "rdma_resolve_route")
								 : 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return request(worker, queue);
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return accept_request(dialling, event, theirs);
	case RDMA_CM_EVENT_ESTABLISHED:
		dialling->connected++;
		if (!uses_datagrams(worker))
			return 0;
		queue->remote_qpn = event->param.ud.qp_num;
		queue->remote_qkey = event->param.ud.qkey;
		return verbs_queue_aim_datagrams(worker, queue, &event->param.ud.ah_attr)
			       ?: verbs_introduce(worker, queue);
	default:
		if (worker->base.cfg.foreign && worker->base.cfg.dials &&
		    dialling->redials < MAX_REDIALS * worker->base.cfg.queues &&
		    (event->event == RDMA_CM_EVENT_REJECTED || event->event == RDMA_CM_EVENT_UNREACHABLE))
			return redial(dialling, queue);
		return fail(&worker->base.error, "connect",
			    "check that RDMA packets pass between the two addresses",
			    "rdma_cm reported %s, status %d", rdma_event_str(event->event), event->status);
	}
}

/* The event is acknowledged before it is handled, since destroying an id waits for that. */
static int take_event(struct dialling *dialling)
{
	struct verbs_worker *worker = dialling->worker;
	struct introduction theirs = { 0 };
	struct rdma_cm_event *event, copy;

	if (rdma_get_cm_event(worker->cm_channel, &event)) {
		if (errno != EAGAIN)
			return cm_failed(worker, "rdma_get_cm_event");
		return worker_wait_for(&worker->base, worker->cm_channel->fd, -1) < 0 ? -1 : 0;
	}
	copy = *event;
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST && copy.param.conn.private_data_len >= sizeof theirs)
		memcpy(&theirs, copy.param.conn.private_data, sizeof theirs);
	rdma_ack_cm_event(event);
	RDMM_LOG("cm", "%s", rdma_event_str(copy.event));
	worker_advance(&worker->base, 1);
	return handle(dialling, &copy, &theirs);
}

/* rdma_cm leaves the timer at its longest, so each message that found no receive would stall for 655 ms. */
static void shorten_rnr_wait(struct verbs_worker *worker)
{
	struct ibv_qp_attr attr = { .min_rnr_timer = rnr_timer(worker->base.cfg.settings) };

	if (uses_datagrams(worker) || worker->device->port.link == LINK_IWARP || !worker->base.cfg.recv_depth)
		return;
	for_each_queue(queue, &worker->base) {
		if (ibv_modify_qp(verbs_queue(queue)->qp, &attr, IBV_QP_MIN_RNR_TIMER))
			RDMM_LOG("cm", "the device keeps its receiver-not-ready timer");
		worker_advance(&worker->base, 1);
	}
}

/* What a result prints must be what the connection got, not what was expected of it. */
static int read_back(struct verbs_worker *worker)
{
	struct verbs_device *device = verbs_device(worker);
	const struct verbs_queue *queue = verbs_queue(worker->base.queues);
	struct port *port = &worker->device->port;
	struct ibv_gid_entry entry;
	struct ibv_qp_attr attr;

	if (uses_datagrams(worker) || port->link == LINK_IWARP)
		return 0;
	/* The QP has the route's MTU. Asked for it, bnxt_re answers 256 whatever it is. */
	if (queue->id->route.num_paths)
		device->mtu = mtu_bytes(queue->id->route.path_rec->mtu);
	if (ibv_query_qp(queue->qp, &attr, IBV_QP_AV, &(struct ibv_qp_init_attr){ 0 }))
		return 0;
	if (!attr.ah_attr.is_global || attr.ah_attr.grh.sgid_index == port->gid_index)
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

int cm_connect(struct verbs_worker *worker, const struct address *theirs)
{
	const struct test_config *cfg = &worker->base.cfg;
	struct dialling dialling = { worker, theirs, 0, 0, 0 };

	while (dialling.connected < cfg->queues) {
		bool may_dial =
			cfg->dials && dialling.started < MIN(cfg->queues, dialling.connected + DIALS_AT_ONCE);

		if (worker_flags(&worker->base) & WORKER_QUIT ||
		    (may_dial ? dial_next(&dialling) : take_event(&dialling)))
			return -1;
	}
	shorten_rnr_wait(worker);
	return read_back(worker);
}

void cm_close(struct verbs_worker *worker)
{
	if (worker->listener)
		rdma_destroy_id(worker->listener);
	if (worker->cm_channel)
		rdma_destroy_event_channel(worker->cm_channel);
}
