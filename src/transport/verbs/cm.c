/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes every rdma_cm connection: a test's, those that connect times, and the relay's. */
#include "transport/verbs/cm.h"

#include "transport/connector.h"

#include <fcntl.h>
#include <rdmameter.h>
#include <string.h>

enum { BACKLOG = MAX_QUEUES /* the kernel lowers it to its own limit */ };

/* From the InfiniBand specification's list of reasons for a rejection. */
enum { REJECT_TIMEOUT = 4, REJECT_NO_SERVICE = 8, REJECT_STALE = 10 };

int cm_fail(const struct cm *cm, const char *what)
{
	const char *remedy = NULL;

	if (errno == EMFILE)
		remedy = "raise 'ulimit -n'";
	else if (errno == ENODEV)
		remedy = "load the rdma_ucm module, and give the port an IP address";
	return fail(cm->err, "connect", remedy, "rdma_cm cannot %s: %m", what);
}

int cm_open(struct cm *cm)
{
	cm->channel = rdma_create_event_channel();
	return cm->channel ? fcntl(cm->channel->fd, F_SETFL, O_NONBLOCK) : -1;
}

static int create_id(const struct cm *cm, struct rdma_cm_id **id, struct verbs_conn *conn)
{
	return rdma_create_id(cm->channel, id, conn, cm->datagrams ? RDMA_PS_UDP : RDMA_PS_TCP);
}

int cm_destroy_id(struct rdma_cm_id **id)
{
	int status = *id ? rdma_destroy_id(*id) : 0;

	*id = NULL;
	return status;
}

static int set_option(struct rdma_cm_id *id, int option, uint8_t value)
{
	return rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof value);
}

static int set_path_options(const struct cm *cm, struct rdma_cm_id *id)
{
	if (cm->tos && set_option(id, RDMA_OPTION_ID_TOS, cm->tos))
		return -1;
	return cm->sets_ack_timeout ? set_option(id, RDMA_OPTION_ID_ACK_TIMEOUT, cm->ack_timeout) : 0;
}

int cm_listen(struct cm *cm, const char *code)
{
	struct sockaddr *address = (struct sockaddr *)&cm->from;
	struct ip_text shown = ip_show((struct in6_addr[]){ ip_from_socket(address) });

	if (create_id(cm, &cm->listener, NULL) == 0) {
		if (cm->both_families)
			rdma_set_option(cm->listener, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &(int){ 0 },
					sizeof(int));
		if (rdma_bind_addr(cm->listener, address) == 0 && rdma_listen(cm->listener, BACKLOG) == 0)
			return 0;
	}
	/* The port has the same place in both families. */
	return fail(cm->err, code,
		    errno == EADDRINUSE ? "stop what is listening there, or choose another port"
					: "check the address",
		    "rdma_cm cannot listen on %s, port %u: %m", shown.text,
		    be16toh(((struct sockaddr_in *)address)->sin_port));
}

int cm_call(const struct cm *cm, struct verbs_conn *conn, enum step step)
{
	switch (step) {
	case STEP_CREATE_ID:
		return create_id(cm, &conn->id, conn) ? -1 : set_path_options(cm, conn->id);
	case STEP_BIND_ADDR:
		return cm->from.ss_family ? rdma_bind_addr(conn->id, (struct sockaddr *)&cm->from) : 0;
	case STEP_RESOLVE_ADDR:
		return rdma_resolve_addr(conn->id, NULL, (struct sockaddr *)&cm->to, cm->resolve_ms);
	case STEP_RESOLVE_ROUTE:
		return rdma_resolve_route(conn->id, cm->resolve_ms);
	case STEP_ESTABLISH:
		return cm->dials ? rdma_establish(conn->id) : 0;
	case STEP_DISCONNECT:
		return rdma_disconnect(conn->id);
	default:
		return cm_destroy_id(&conn->id);
	}
}

int cm_connect(const struct cm *cm, const struct verbs_conn *conn, struct rdma_conn_param *param)
{
	return cm->dials ? rdma_connect(conn->id, param) : rdma_accept(conn->id, param);
}

/* rdma_cm follows the routing table, which may lead over another device than the one that was chosen. */
static int check_port(const struct cm *cm, const struct rdma_cm_id *id)
{
	const char *name = ibv_get_device_name(id->verbs->device);
	const struct port *port = cm->port;

	if (!port || (strcmp(name, port->device) == 0 && id->port_num == port->number))
		return 0;
	return fail(cm->err, "wrong_device", "name that device, or give each port an address of its own",
		    "rdma_cm routes %s over %s:%d, not %s:%d", ip_show(&port->address).text, name,
		    id->port_num, port->device, port->number);
}

/* A negative status is an errno value; a positive one is the reason in a rejection. */
static const char *event_reason(const struct rdma_cm_event *event)
{
	static const char *const rejections[] = {
		[REJECT_TIMEOUT] = "abandoned", [REJECT_NO_SERVICE] = "no_listener", [REJECT_STALE] = "stale"
	};

	if (event->status < 0)
		return reason_of(-event->status);
	if (event->event != RDMA_CM_EVENT_REJECTED)
		return event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ? "device_removed" : "unreachable";
	if ((size_t)event->status < ARRAY_SIZE(rejections) && rejections[event->status])
		return rejections[event->status];
	return "rejected";
}

static int take_request(const struct cm *cm, struct verbs_conn *conn, struct rdma_cm_id *id)
{
	if (!conn) {
		rdma_reject(id, NULL, 0);
		rdma_destroy_id(id);
		return 0;
	}
	conn->id = id;
	id->context = conn;
	if (check_port(cm, id))
		return -1;
	return set_path_options(cm, id) ? cm_fail(cm, "set the path's options") : 1;
}

/* Finds the step that @event ends. Returns 1, 0 if it is of no interest, or -1. */
static int classify(const struct cm *cm, struct cm_event *event)
{
	static const enum step ends[RDMA_CM_EVENT_ADDR_CHANGE] = {
		[RDMA_CM_EVENT_ADDR_RESOLVED] = STEP_RESOLVE_ADDR,
		[RDMA_CM_EVENT_ROUTE_RESOLVED] = STEP_RESOLVE_ROUTE,
		[RDMA_CM_EVENT_CONNECT_RESPONSE] = STEP_ESTABLISH,
		[RDMA_CM_EVENT_ESTABLISHED] = STEP_ESTABLISH,
		[RDMA_CM_EVENT_DISCONNECTED] = STEP_DISCONNECT,
	};
	const struct rdma_cm_event *raw = &event->raw;

	if (raw->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return take_request(cm, event->conn, raw->id);
	if (raw->event >= ARRAY_SIZE(ends)) /* notices, such as the end of the time-wait state */
		return 0;
	if (!event->conn)
		return fail(cm->err, "device", NULL, "rdma_cm's listener got %s", rdma_event_str(raw->event));
	/* Any other event is a failure to connect. A disconnection with a status was not answered. */
	event->step = ends[raw->event] ?: STEP_CONNECT;
	if (event->step == STEP_CONNECT || (event->step == STEP_DISCONNECT && raw->status))
		event->reason = event_reason(raw);
	return event->step == STEP_RESOLVE_ADDR && check_port(cm, raw->id) ? -1 : 1;
}

/* An event is acknowledged before it is handled, since destroying an id waits for that. */
int cm_get_event(struct cm *cm, struct cm_event *event)
{
	struct rdma_cm_event *raw;
	int got = 0;

	while (!got) {
		if (rdma_get_cm_event(cm->channel, &raw))
			return errno == EAGAIN ? 0 : cm_fail(cm, "get an event");
		*event = (struct cm_event){ raw->id->context, STEP_CREATE_ID, NULL, *raw };
		if (raw->event == RDMA_CM_EVENT_CONNECT_REQUEST)
			event->conn = cm->admit(cm, raw);
		RDMM_LOG("cm", "%s, status %d", rdma_event_str(raw->event), raw->status);
		rdma_ack_cm_event(raw);
		got = classify(cm, event);
	}
	return got;
}

int cm_dial(const struct cm *cm, struct verbs_conn *conn)
{
	for (enum step step = STEP_CREATE_ID; step <= STEP_RESOLVE_ADDR; step++)
		if (cm_call(cm, conn, step))
			return cm_fail(cm, step_names[step]);
	return 0;
}

/* Makes the calls that follow @event. Returns 1 if its connection needs no more, 0, or -1. */
static int advance(struct cm *cm, struct cm_event *event)
{
	struct rdma_conn_param param = { .rnr_retry_count = RNR_RETRY_FOREVER };

	if (event->step >= STEP_CONNECT)
		return 1;
	if (event->step == STEP_RESOLVE_ADDR)
		return cm_call(cm, event->conn, STEP_RESOLVE_ROUTE)
			       ? cm_fail(cm, step_names[STEP_RESOLVE_ROUTE])
			       : 0;
	if (cm->open_qp(cm, event, &param))
		return -1;
	if (cm_connect(cm, event->conn, &param) == 0) {
		event->step = STEP_ESTABLISH;
		return cm->datagrams && !cm->dials; /* no event follows there */
	}
	if (cm->dials || errno != EINVAL)
		return cm_fail(cm, cm->dials ? "connect" : "accept a connection");
	/* The dialling end has left. */
	*event = (struct cm_event){ event->conn,
				    STEP_CONNECT,
				    "abandoned",
				    { .event = RDMA_CM_EVENT_CONNECT_ERROR, .status = -EINVAL } };
	return 1;
}

int cm_next(struct cm *cm, struct cm_event *event)
{
	int got;

	while ((got = cm_get_event(cm, event)) > 0)
		if ((got = advance(cm, event)))
			break;
	return got;
}

void cm_release(const struct cm *cm, struct verbs_conn *conn)
{
	if (conn->id && conn->qp && !cm->datagrams)
		cm_call(cm, conn, STEP_DISCONNECT);
	qp_destroy(conn);
	cm_destroy_id(&conn->id);
}

void cm_close(struct cm *cm)
{
	cm_destroy_id(&cm->listener);
	if (cm->channel)
		rdma_destroy_event_channel(cm->channel);
}
