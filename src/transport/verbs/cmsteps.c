/* SPDX-License-Identifier: BSD-2-Clause */
/* The connector for rdma_cm, with queue pairs or without. */
#include "host/sysfs.h"
#include "transport/verbs/first_msg.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum { EVENTS_PER_TURN = 64, BACKLOG = MAX_QUEUES /* the kernel lowers it to its own limit */ };

/* From the InfiniBand specification's list of reasons for a rejection. */
enum { REJECT_TIMEOUT = 4, REJECT_NO_SERVICE = 8, REJECT_STALE = 10 };

/* Far from the numbers that devices give out first: a duplicate breaks the older connection. */
enum { MADE_UP_QPN = 0x800000, MADE_UP_SPAN = 0x400000 };

struct cm_ctx {
	struct verbs_ctx verbs;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	struct ibv_context **contexts, *context;
	struct ibv_pd *pd;
	struct ibv_cq *idle_cq; /* for queue pairs that carry nothing */
	bool managed;		/* rdma_cm moves the queue pairs through their states */
	int gid_index;
	long long resent_before;
};

static struct cm_ctx *cm_ctx(const struct conn_ctx *ctx)
{
	return (struct cm_ctx *)ctx;
}

static void add_steps(struct conn_steps *sequence, bool wanted, enum step first, enum step last)
{
	for (enum step step = first; wanted && step <= last; step++)
		conn_steps_add(sequence, step, step == STEP_RESOLVE_ADDR || step == STEP_RESOLVE_ROUTE);
}

static void plot_sequence(struct conn_ctx *ctx)
{
	const struct conn_params *params = ctx->params;
	struct conn_steps *sequence = &ctx->sequence;
	bool dials = params->dials, queues = params->method == METHOD_CM, managed = cm_ctx(ctx)->managed;

	add_steps(sequence, dials, STEP_CREATE_ID, params->from.ss_family ? STEP_BIND_ADDR : STEP_CREATE_ID);
	add_steps(sequence, dials, STEP_RESOLVE_ADDR, STEP_RESOLVE_ROUTE);
	add_steps(sequence, queues, STEP_CREATE_QP,
		  managed ? STEP_CREATE_QP
		  : dials ? STEP_QP_INIT
			  : STEP_QP_RTS);
	conn_steps_add(sequence, STEP_CONNECT, dials);
	add_steps(sequence, queues && dials && !managed, STEP_QP_RTR, STEP_QP_RTS);
	if (!dials || !managed)
		conn_steps_add(sequence, STEP_ESTABLISH, !dials);
	if (queues && params->device)
		conn_steps_add(sequence, STEP_FIRST_MESSAGE, true);
	conn_steps_add(sequence, STEP_DISCONNECT, dials);
	add_steps(sequence, true, queues ? STEP_DESTROY_QP : STEP_DESTROY_ID, STEP_DESTROY_ID);
}

/* The messages that the kernel has sent again from this port, for anyone; negative if it does not say. */
static long long count_resent(const struct port *port)
{
	static const char *const messages[] = { "req", "rep", "dreq" };
	long long sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(messages); i++)
		sum += sysfs_number(-1, "class/infiniband/%s/ports/%d/cm_tx_retries/%s", port->device,
				    port->number, messages[i]);
	return sum;
}

/* An id leads to a context that rdma_cm opened itself, so the queue pairs must be made on that. */
static int open_device(struct cm_ctx *ctx, const struct device *device)
{
	const struct conn_params *params = ctx->verbs.base.params;
	struct error *err = &ctx->verbs.base.error;

	if (!ip_is_set(&device->port.address) || !ip_is_set(&device->peer.address))
		return fail(err, "unsupported", NULL, "rdma_cm needs an IP address on both ports");
	if (ctx->managed && params->method == METHOD_CM_NO_QP)
		return fail(err, "unsupported", NULL, "iWARP cannot connect without a queue pair");
	ctx->contexts = rdma_get_devices(NULL);
	if (!ctx->contexts)
		return fail(err, "unsupported", NULL, "rdma_cm cannot list its devices: %m");
	for (struct ibv_context **at = ctx->contexts; *at; at++)
		if (strcmp(ibv_get_device_name((*at)->device), device->port.device) == 0)
			ctx->context = *at;
	if (!ctx->context)
		return fail(err, "unsupported", NULL, "rdma_cm does not offer %s", device->port.device);
	ctx->resent_before = count_resent(&device->port);
	if (params->method == METHOD_CM_NO_QP)
		return 0;
	ctx->pd = ibv_alloc_pd(ctx->context);
	return ctx->pd ? first_msg_open(&ctx->verbs, ctx->pd)
		       : fail(err, "device", NULL, "cannot use %s: %m", device->port.device);
}

static int start_listening(struct cm_ctx *ctx)
{
	struct conn_ctx *base = &ctx->verbs.base;
	struct sockaddr_storage address = base->params->from;
	struct in6_addr ip = ip_from_socket((struct sockaddr *)&address);

	if (rdma_create_id(ctx->channel, &ctx->listener, NULL, RDMA_PS_TCP) ||
	    rdma_bind_addr(ctx->listener, (struct sockaddr *)&address) || rdma_listen(ctx->listener, BACKLOG))
		return fail(&base->error, "connect", "check the address, and that the port is free",
			    "rdma_cm cannot listen on %s: %m", ip_show(&ip).text);
	base->ours->cm_port = be16toh(rdma_get_src_port(ctx->listener));
	return 0;
}

static int lacks_cm(struct error *err)
{
	return fail(err, errno == EMFILE ? "system" : "unsupported", NULL, "rdma_cm is not available: %m");
}

int cm_probe(struct error *err)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	if (!channel)
		return lacks_cm(err);
	rdma_destroy_event_channel(channel);
	return 0;
}

static int cm_open_ctx(struct conn_ctx *base)
{
	const struct device *device = base->params->device;
	struct cm_ctx *ctx = cm_ctx(base);

	ctx->managed = !device || device->port.link == LINK_IWARP;
	ctx->gid_index = -1;
	plot_sequence(base);
	ctx->channel = rdma_create_event_channel();
	if (!ctx->channel && errno == ENODEV && !device)
		return fail(&base->error, "no_device", "check 'ibv_devices', and that rdma_ucm is loaded",
			    "No RDMA devices were detected");
	if (!ctx->channel)
		return lacks_cm(&base->error);
	fcntl(ctx->channel->fd, F_SETFL, O_NONBLOCK);
	if (device && open_device(ctx, device))
		return -1;
	return base->params->dials ? 0 : start_listening(ctx);
}

static const char *create_id(struct cm_ctx *ctx, struct verbs_connection *connection)
{
	const struct device *device = ctx->verbs.base.params->device;
	uint8_t tos = device ? device->settings->tclass : 0;

	if (rdma_create_id(ctx->channel, &connection->id, connection, RDMA_PS_TCP) ||
	    (tos && rdma_set_option(connection->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos)))
		return reason_of(errno);
	return NULL;
}

static const char *create_managed(struct cm_ctx *ctx, struct verbs_connection *connection)
{
	struct ibv_qp_init_attr attr = first_msg_queue(&ctx->verbs);

	/* Failing this, as on a second device, rdma_cm makes completion queues for each queue pair. */
	if (!ctx->verbs.cq && !ctx->idle_cq)
		ctx->idle_cq = ibv_create_cq(connection->id->verbs, 1, NULL, NULL, 0);
	if (ctx->idle_cq && ctx->idle_cq->context == connection->id->verbs)
		attr.send_cq = attr.recv_cq = ctx->idle_cq;
	if (rdma_create_qp(connection->id, ctx->pd, &attr))
		return reason_of(errno);
	connection->qp = connection->id->qp;
	return ctx->verbs.cq ? first_msg_expect(connection) : NULL;
}

static const char *move(struct cm_ctx *ctx, struct verbs_connection *connection, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(connection->id, &attr, &mask))
		return reason_of(errno);
	if (state == IBV_QPS_RTR && attr.ah_attr.is_global)
		ctx->gid_index = attr.ah_attr.grh.sgid_index;
	if (state == IBV_QPS_RTS)
		attr.timeout = ctx->verbs.base.params->device->settings->qp_timeout;
	return verbs_reason(ibv_modify_qp(connection->qp, &attr, mask));
}

static const char *connect_or_accept(struct verbs_connection *connection)
{
	const struct conn_ctx *ctx = connection->base.ctx;
	const struct conn_params *params = ctx->params;
	struct conn_private_data private_data = connection_private_data(&connection->base);
	struct rdma_conn_param ours = {
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = params->retries,
		.rnr_retry_count = params->device ? RNR_RETRY_FOREVER : 0,
		.qp_num = connection->qp ? connection->qp->qp_num
					 : MADE_UP_QPN + params->token % MADE_UP_SPAN +
						   2 * (ctx->first + connection->base.index) + params->dials,
	};

	if (!params->dials)
		return verbs_reason(rdma_accept(connection->id, params->device ? &ours : NULL));
	if (params->device) {
		ours.private_data = &private_data;
		ours.private_data_len = sizeof private_data;
	}
	return verbs_reason(rdma_connect(connection->id, &ours));
}

static const char *destroy_queue(struct cm_ctx *ctx, struct verbs_connection *connection)
{
	if (ctx->managed && connection->qp) {
		rdma_destroy_qp(connection->id);
		connection->qp = NULL;
	}
	return first_msg_take(connection, STEP_DESTROY_QP);
}

static const char *destroy_id(struct verbs_connection *connection)
{
	struct rdma_cm_id *id = connection->id;

	connection->id = NULL;
	return id ? verbs_reason(rdma_destroy_id(id)) : NULL;
}

static const char *resolve_address(struct verbs_connection *connection)
{
	const struct conn_ctx *ctx = connection->base.ctx;
	struct sockaddr_storage to = conn_destination(ctx);

	return verbs_reason(rdma_resolve_addr(connection->id, NULL, (struct sockaddr *)&to,
					      (int)ctx->params->resolve_ms));
}

static const char *cm_take(struct connection *base, enum step step)
{
	struct verbs_connection *connection = verbs_connection(base);
	const struct conn_params *params = base->ctx->params;
	struct cm_ctx *ctx = cm_ctx(base->ctx);

	switch (step) {
	case STEP_CREATE_ID:
		return create_id(ctx, connection);
	case STEP_BIND_ADDR:
		return verbs_reason(rdma_bind_addr(connection->id, (struct sockaddr *)&params->from));
	case STEP_RESOLVE_ADDR:
		return resolve_address(connection);
	case STEP_RESOLVE_ROUTE:
		return verbs_reason(rdma_resolve_route(connection->id, (int)params->resolve_ms));
	case STEP_CREATE_QP:
		return ctx->managed ? create_managed(ctx, connection) : first_msg_take(connection, step);
	case STEP_QP_INIT:
		return move(ctx, connection, IBV_QPS_INIT) ?: first_msg_expect(connection);
	case STEP_QP_RTR:
		return move(ctx, connection, IBV_QPS_RTR);
	case STEP_QP_RTS:
		return move(ctx, connection, IBV_QPS_RTS);
	case STEP_CONNECT:
		return connect_or_accept(connection);
	case STEP_ESTABLISH:
		return params->dials ? verbs_reason(rdma_establish(connection->id)) : NULL;
	case STEP_DISCONNECT:
		return verbs_reason(rdma_disconnect(connection->id));
	case STEP_DESTROY_QP:
		return destroy_queue(ctx, connection);
	case STEP_DESTROY_ID:
		return destroy_id(connection);
	default:
		return first_msg_take(connection, step);
	}
}

/* rdma_cm follows the routing table, which may lead over another device than the one that was chosen. */
static int check_device(struct cm_ctx *ctx, const struct rdma_cm_id *id)
{
	const struct device *device = ctx->verbs.base.params->device;

	if (!device || (id->verbs == ctx->context && id->port_num == device->port.number))
		return 0;
	return fail(&ctx->verbs.base.error, "wrong_device",
		    "name that device, or give each port its own address",
		    "rdma_cm connects over %s:%d, not %s:%d", ibv_get_device_name(id->verbs->device),
		    id->port_num, device->port.device, device->port.number);
}

static int take_request(struct cm_ctx *ctx, struct rdma_cm_id *id, struct connection *connection)
{
	if (!connection) {
		rdma_reject(id, NULL, 0);
		rdma_destroy_id(id);
		return 0;
	}
	verbs_connection(connection)->id = id;
	id->context = connection;
	if (check_device(ctx, id))
		return -1;
	ctx->verbs.base.begin(connection);
	return 0;
}

/* A negative status is an errno value; a positive one is the reason in a rejection. */
static const char *event_reason(const struct rdma_cm_event *event)
{
	if (event->status < 0)
		return reason_of(-event->status);
	if (event->event != RDMA_CM_EVENT_REJECTED)
		return event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ? "device_removed" : "unreachable";
	return event->status == REJECT_NO_SERVICE ? "no_listener"
	       : event->status == REJECT_STALE	  ? "stale"
	       : event->status == REJECT_TIMEOUT  ? "abandoned"
						  : "rejected";
}

static int take_event(struct cm_ctx *ctx, const struct rdma_cm_event *event)
{
	struct connection *connection = event->id->context;
	struct conn_ctx *base = &ctx->verbs.base;

	if (!connection)
		return fail(&base->error, "device", NULL, "rdma_cm's listener got %s",
			    rdma_event_str(event->event));
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (check_device(ctx, event->id))
			return -1;
		base->heard(connection, STEP_RESOLVE_ADDR, NULL);
		return 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		base->heard(connection, STEP_RESOLVE_ROUTE, NULL);
		return 0;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
	case RDMA_CM_EVENT_ESTABLISHED:
		verbs_connection(connection)->established = true;
		base->heard(connection, base->params->dials ? STEP_CONNECT : STEP_ESTABLISH, NULL);
		return 0;
	case RDMA_CM_EVENT_DISCONNECTED:
		/* The message came first, by another way. A status here means that nobody answered. */
		if (first_msg_reap(&ctx->verbs))
			return -1;
		base->heard(connection, STEP_DISCONNECT, event->status ? event_reason(event) : NULL);
		return 0;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
	case RDMA_CM_EVENT_ADDR_CHANGE:
		return 0;
	default:
		base->heard(connection, STEP_CONNECT, event_reason(event));
		return 0;
	}
}

/* An event is acknowledged before it is handled, since destroying an id waits for that. */
static int cm_listen(struct conn_ctx *base, int wait_ms)
{
	struct cm_ctx *ctx = cm_ctx(base);
	int ready = first_msg_listen(&ctx->verbs, ctx->channel->fd, wait_ms);
	struct rdma_cm_event *event;

	for (int i = 0; ready > 0 && i < EVENTS_PER_TURN; i++) {
		if (rdma_get_cm_event(ctx->channel, &event))
			return errno == EAGAIN ? 0
					       : fail(&base->error, "connect", NULL, "rdma_cm failed: %m");
		struct rdma_cm_event copy = *event;
		bool request = copy.event == RDMA_CM_EVENT_CONNECT_REQUEST;
		struct connection *admitted = request ? base->admit(base, copy.param.conn.private_data,
								    copy.param.conn.private_data_len)
						      : NULL;

		rdma_ack_cm_event(event);
		if (copy.status)
			RDMM_LOG("connect", "%s, status %d", rdma_event_str(copy.event), copy.status);
		if (request ? take_request(ctx, copy.id, admitted) : take_event(ctx, &copy))
			return -1;
	}
	return MIN(ready, 0);
}

static void cm_release(struct connection *connection)
{
	destroy_queue(cm_ctx(connection->ctx), verbs_connection(connection));
	destroy_id(verbs_connection(connection));
}

static void cm_report(const struct conn_ctx *base, json_t *settings, json_t *figures)
{
	const struct cm_ctx *ctx = cm_ctx(base);
	long long resent = count_resent(&base->params->device->port);

	if (base->params->method == METHOD_CM)
		json_object_set_new(settings, "qp_states",
				    json_string(ctx->managed ? "rdma_cm" : "rdmameter"));
	if (ctx->gid_index >= 0)
		json_object_set_new(settings, "gid_index", json_integer(ctx->gid_index));
	if (ctx->resent_before >= 0 && resent >= ctx->resent_before && !ctx->managed)
		json_object_set_new(figures, "cm_resent", json_integer(resent - ctx->resent_before));
}

static void cm_close_ctx(struct conn_ctx *base)
{
	struct cm_ctx *ctx = cm_ctx(base);

	if (ctx->listener)
		rdma_destroy_id(ctx->listener);
	first_msg_close(&ctx->verbs);
	if (ctx->idle_cq)
		ibv_destroy_cq(ctx->idle_cq);
	if (ctx->pd)
		ibv_dealloc_pd(ctx->pd);
	if (ctx->contexts)
		rdma_free_devices(ctx->contexts);
	if (ctx->channel)
		rdma_destroy_event_channel(ctx->channel);
}

const struct connector cm_connector = {
	.ctx_bytes = sizeof(struct cm_ctx),
	.connection_bytes = sizeof(struct verbs_connection),
	.open = cm_open_ctx,
	.take = cm_take,
	.listen = cm_listen,
	.release = cm_release,
	.report = cm_report,
	.close = cm_close_ctx,
};
