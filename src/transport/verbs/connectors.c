/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs connectors: the steps of cm.c and qp.c one at a time, and an empty message to check each QP. */
#include "host/machine.h"
#include "host/sysfs.h"
#include "transport/connector.h"
#include "transport/verbs/cm.h"
#include "transport/verbs/cq.h"
#include "util/text.h"

#include <poll.h>
#include <rdmameter.h>
#include <sched.h>

enum { EVENTS_PER_TURN = 64, POLL_BATCH = 16, COMPLETION_BYTES = 64 };

/* Far from the numbers that devices give out first: a duplicate breaks the older connection. */
enum { MADE_UP_QPN = 0x800000, MADE_UP_SPAN = 0x400000 };

struct verbs_ctx {
	struct conn_ctx base;
	struct ibv_pd *pd;		  /* borrowed */
	struct ibv_cq *cq;		  /* NULL if no message is to cross */
	struct ibv_comp_channel *channel; /* NULL if the device has no events, so that waits spin */

	struct cm cm; /* this and the rest are for rdma_cm */
	struct verbs_device device;
	struct ibv_cq *idle_cq; /* for QPs that carry nothing */
	bool managed;		/* rdma_cm moves the QPs through their states */
	struct opt_count gid_index;
	long long resent_before;
};

struct verbs_connection {
	struct connection base;
	struct verbs_conn conn;
	bool established; /* as far as rdma_cm has said */
};

static void plan_steps(struct conn_steps *sequence, const struct conn_params *params, bool managed)
{
	bool cm = params->method != METHOD_MANUAL, dials = cm && params->dials;
	bool has_qp = params->method != METHOD_CM_NO_QP, moves_qp = has_qp && !managed;
	const struct {
		enum step step;
		bool taken, awaited;
	} steps[] = {
		{ STEP_CREATE_ID, dials },
		{ STEP_BIND_ADDR, dials && params->from.ss_family },
		{ STEP_RESOLVE_ADDR, dials, true },
		{ STEP_RESOLVE_ROUTE, dials, true },
		{ STEP_CREATE_QP, has_qp },
		{ STEP_QP_INIT, moves_qp },
		{ STEP_CONNECT, dials, true }, /* the answer brings the peer's QP number */
		{ STEP_QP_RTR, moves_qp },
		{ STEP_QP_RTS, moves_qp },
		{ STEP_CONNECT, cm && !dials },
		{ STEP_ESTABLISH, cm && !(dials && managed), !dials },
		{ STEP_FIRST_MESSAGE, has_qp && params->device, true },
		{ STEP_DISCONNECT, cm, dials },
		{ STEP_DESTROY_QP, has_qp },
		{ STEP_DESTROY_ID, cm },
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (steps[i].taken)
			conn_steps_add(sequence, steps[i].step, steps[i].awaited);
}

static int open_cq(struct verbs_ctx *ctx, struct ibv_pd *pd)
{
	struct error *err = &ctx->base.error;

	ctx->pd = pd;
	ctx->channel = cq_open_channel(pd->context);
	ctx->cq = ibv_create_cq(pd->context, (int)ctx->base.count, NULL, ctx->channel, 0);
	if (ctx->cq)
		return ctx->channel ? cq_arm(ctx->cq, err) : 0;
	if (machine_blame_memlock("make a completion queue", ctx->base.count * COMPLETION_BYTES, err))
		return -1;
	return fail(err, "device", "lower --count, or raise --threads",
		    "cannot make a completion queue for %u connections: %m", ctx->base.count);
}

/* The driver carries the QPs' numbers across after qp_init. */
static int open_manual(struct conn_ctx *base)
{
	const struct device *device = base->params->device;

	if (device->port.link == LINK_IWARP)
		return fail(&base->error, "unsupported", NULL, "iWARP connects only through rdma_cm");
	plan_steps(&base->sequence, base->params, false);
	return open_cq((struct verbs_ctx *)base, ((struct verbs_device *)device->own)->pd);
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

static int open_cm_device(struct verbs_ctx *ctx, const struct device *device)
{
	bool has_qp = ctx->base.params->method == METHOD_CM;
	struct error *err = &ctx->base.error;

	if (!ip_is_set(&device->port.address) || !ip_is_set(&device->peer.address))
		return fail(err, "unsupported", NULL, "rdma_cm needs an IP address on both ports");
	if (ctx->managed && !has_qp)
		return fail(err, "unsupported", NULL, "iWARP cannot connect without a queue pair");
	if (verbs_open_cm_context(&ctx->device, &device->port, "unsupported", NULL, err))
		return -1;
	ctx->cm.port = &device->port;
	ctx->cm.tos = device->settings->tclass;
	ctx->resent_before = count_resent(&device->port);
	if (!has_qp)
		return 0;
	ctx->device.pd = ibv_alloc_pd(ctx->device.context);
	if (!ctx->device.pd)
		return fail(err, "device", NULL, "cannot use %s: %m", device->port.device);
	return open_cq(ctx, ctx->device.pd);
}

static int lacks_cm(struct error *err)
{
	return fail(err, errno == EMFILE ? "system" : "unsupported", NULL, "rdma_cm is not available: %m");
}

int cm_probe(struct error *err)
{
	struct cm cm = { 0 };
	int rc = cm_open(&cm) ? lacks_cm(err) : 0;

	cm_close(&cm);
	return rc;
}

static struct verbs_conn *admit(struct cm *cm, const struct rdma_cm_event *request)
{
	struct conn_ctx *base = &container_of(cm, struct verbs_ctx, cm)->base;
	struct connection *admitted =
		base->admit(base, request->param.conn.private_data, request->param.conn.private_data_len);

	return admitted ? &((struct verbs_connection *)admitted)->conn : NULL;
}

static int open_cm(struct conn_ctx *base)
{
	struct verbs_ctx *ctx = (struct verbs_ctx *)base;
	const struct conn_params *params = base->params;

	ctx->managed = !params->device || params->device->port.link == LINK_IWARP;
	ctx->cm = (struct cm){ .err = &base->error,
			       .from = params->from,
			       .dials = params->dials,
			       .resolve_ms = (int)params->resolve_ms,
			       .admit = admit };
	plan_steps(&base->sequence, params, ctx->managed);
	if (cm_open(&ctx->cm)) {
		if (errno != ENODEV || params->device)
			return lacks_cm(&base->error);
		return fail(&base->error, "no_device", "check 'ibv_devices', and that rdma_ucm is loaded",
			    "No RDMA devices were detected");
	}
	if (params->device && open_cm_device(ctx, params->device))
		return -1;
	if (params->dials)
		return 0;
	if (cm_listen(&ctx->cm, "connect"))
		return -1;
	base->ours->cm_port = be16toh(rdma_get_src_port(ctx->cm.listener));
	return 0;
}

/* Due once the QP is in INIT. */
static int expect_message(const struct verbs_ctx *ctx, struct verbs_connection *connection)
{
	struct ibv_recv_wr request = { .wr_id = (uintptr_t)connection, .sg_list = &(struct ibv_sge){ 0 } };

	return ctx->cq && !ctx->base.params->dials ? qp_post_receives(connection->conn.qp, NULL, &request)
						   : 0;
}

static int send_message(struct verbs_connection *connection)
{
	struct ibv_send_wr *bad, request = { .wr_id = (uintptr_t)connection,
					     .opcode = IBV_WR_SEND,
					     .send_flags = IBV_SEND_SIGNALED };

	return ibv_post_send(connection->conn.qp, &request, &bad);
}

/* Failing this, as on a second device, rdma_cm makes completion queues for each QP. */
static struct ibv_cq *idle_cq(struct verbs_ctx *ctx, struct ibv_context *context)
{
	if (!ctx->idle_cq)
		ctx->idle_cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	return ctx->idle_cq && ctx->idle_cq->context == context ? ctx->idle_cq : NULL;
}

static int create_qp(struct verbs_ctx *ctx, struct verbs_connection *connection)
{
	struct ibv_cq *cq = ctx->cq ?: idle_cq(ctx, connection->conn.id->verbs);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.pd = ctx->pd,
	};
	int cause = qp_create(&connection->conn, QP_RC, &attr, ctx->managed);

	return cause || !ctx->managed ? cause : expect_message(ctx, connection);
}

static int move_qp(struct verbs_ctx *ctx, const struct verbs_connection *connection, enum ibv_qp_state state)
{
	const struct conn_params *params = ctx->base.params;
	uint32_t index = connection->base.index;
	struct ibv_qp_attr attr =
		qp_attributes(params->device, params->device->settings, ctx->base.first + index);

	attr.dest_qp_num = connection->conn.id ? 0 : ctx->base.theirs->queues[index].number;
	attr.rq_psn = attr.sq_psn = params->token & PSN_MASK;
	attr.retry_cnt = params->retries;
	int cause = qp_move(&connection->conn, QP_RC, state, &attr);

	if (state == IBV_QPS_RTR && attr.ah_attr.is_global)
		ctx->gid_index = OPT_COUNT(attr.ah_attr.grh.sgid_index);
	return cause;
}

static int init_qp(struct verbs_ctx *ctx, struct verbs_connection *connection)
{
	int cause = move_qp(ctx, connection, IBV_QPS_INIT);

	if (!cause)
		cause = expect_message(ctx, connection);
	if (!cause && !connection->conn.id)
		ctx->base.ours->queues[connection->base.index].number = connection->conn.qp->qp_num;
	return cause;
}

static int connect_or_accept(const struct verbs_ctx *ctx, const struct verbs_connection *connection)
{
	const struct conn_params *params = ctx->base.params;
	struct conn_private_data private_data = connection_private_data(&connection->base);
	uint32_t made_up_qpn = MADE_UP_QPN + params->token % MADE_UP_SPAN +
			       2 * (ctx->base.first + connection->base.index) + params->dials;
	struct rdma_conn_param ours = {
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = params->retries,
		.rnr_retry_count = params->device ? RNR_RETRY_FOREVER : 0,
		.qp_num = connection->conn.qp ? connection->conn.qp->qp_num : made_up_qpn,
	};

	if (params->device && params->dials) {
		ours.private_data = &private_data;
		ours.private_data_len = sizeof private_data;
	}
	return cm_connect(&ctx->cm, &connection->conn, params->device || params->dials ? &ours : NULL);
}

/* Returns 0, an errno value, or -1 with errno set. */
static int call(struct verbs_ctx *ctx, struct verbs_connection *connection, enum step step)
{
	switch (step) {
	case STEP_CREATE_QP:
		return create_qp(ctx, connection);
	case STEP_QP_INIT:
		return init_qp(ctx, connection);
	case STEP_QP_RTR:
	case STEP_QP_RTS:
		return move_qp(ctx, connection, step == STEP_QP_RTR ? IBV_QPS_RTR : IBV_QPS_RTS);
	case STEP_CONNECT:
		return connect_or_accept(ctx, connection);
	case STEP_FIRST_MESSAGE:
		return ctx->base.params->dials ? send_message(connection) : 0;
	case STEP_DESTROY_QP:
		return qp_destroy(&connection->conn);
	default:
		return cm_call(&ctx->cm, &connection->conn, step);
	}
}

static const char *start_step(struct connection *base, enum step step)
{
	struct verbs_ctx *ctx = (struct verbs_ctx *)base->ctx;

	if (step == STEP_QP_RTR && !ctx->cm.channel && !ctx->base.theirs->queues[base->index].number)
		return "no_counterpart";
	if (step == STEP_RESOLVE_ADDR)
		ctx->cm.to = conn_destination(base->ctx);
	int status = call(ctx, (struct verbs_connection *)base, step);

	return status ? reason_of(verbs_errno(status)) : NULL;
}

static const char *completion_reason(enum ibv_wc_status status)
{
	if (status == IBV_WC_SUCCESS)
		return NULL;
	RDMM_LOG("connect", "completion: %s", ibv_wc_status_str(status));
	if (status == IBV_WC_RETRY_EXC_ERR)
		return "timeout";
	return status == IBV_WC_WR_FLUSH_ERR ? "disconnected" : "bad_completion";
}

static int take_completions(struct verbs_ctx *ctx)
{
	struct ibv_wc done[POLL_BATCH];
	int count = 0;

	while (ctx->cq && (count = ibv_poll_cq(ctx->cq, POLL_BATCH, done)) > 0) {
		for (const struct ibv_wc *wc = done; wc < done + count; wc++) {
			struct verbs_connection *connection = (struct verbs_connection *)(uintptr_t)wc->wr_id;

			/* The message stands in for a lost confirmation. */
			if (!wc->status && connection->conn.id && !connection->established)
				rdma_notify(connection->conn.id, IBV_EVENT_COMM_EST);
			ctx->base.on_event(&connection->base, STEP_FIRST_MESSAGE,
					   completion_reason(wc->status));
		}
	}
	return count < 0 ? fail(&ctx->base.error, "device", NULL, "cannot poll the completion queue") : 0;
}

static int dispatch_event(struct verbs_ctx *ctx, const struct cm_event *event)
{
	struct verbs_connection *connection = container_of(event->conn, struct verbs_connection, conn);
	bool established = event->step == STEP_ESTABLISH;

	/* The message came first, by another way. */
	if (event->step == STEP_DISCONNECT && take_completions(ctx))
		return -1;
	connection->established |= established;
	if (event->step == STEP_CREATE_ID)
		ctx->base.begin(&connection->base);
	else
		ctx->base.on_event(&connection->base,
				   established && ctx->cm.dials ? STEP_CONNECT : event->step, event->reason);
	return 0;
}

static int wait_events(struct conn_ctx *base, int wait_ms)
{
	struct verbs_ctx *ctx = (struct verbs_ctx *)base;
	struct pollfd fds[] = { { ctx->cm.channel ? ctx->cm.channel->fd : -1, POLLIN, 0 },
				{ ctx->channel ? ctx->channel->fd : -1, POLLIN, 0 },
				{ base->wake_fd, POLLIN, 0 } };
	bool spins = ctx->cq && !ctx->channel;
	struct cm_event event;

	if (spins && wait_ms)
		sched_yield();
	poll(fds, ARRAY_SIZE(fds), spins ? 0 : wait_ms);
	if (ctx->channel && fds[1].revents &&
	    (cq_take_event(ctx->channel, &base->error) < 0 || cq_arm(ctx->cq, &base->error)))
		return -1;
	if (take_completions(ctx))
		return -1;
	for (int i = 0; fds[0].revents && i < EVENTS_PER_TURN; i++) {
		int got = cm_get_event(&ctx->cm, &event);

		if (got <= 0)
			return got;
		if (dispatch_event(ctx, &event))
			return -1;
	}
	return 0;
}

static void release(struct connection *connection)
{
	start_step(connection, STEP_DESTROY_QP);
	start_step(connection, STEP_DESTROY_ID);
}

static void report_cm(const struct conn_ctx *base, struct conn_facts *facts)
{
	const struct verbs_ctx *ctx = (const struct verbs_ctx *)base;
	long long resent = count_resent(&base->params->device->port);

	if (base->params->method == METHOD_CM)
		TEXT_COPY(facts->qp_states, ctx->managed ? "rdma_cm" : "rdmameter");
	facts->gid_index = ctx->gid_index;
	if (ctx->resent_before >= 0 && resent >= ctx->resent_before && !ctx->managed)
		facts->cm_resent = OPT_COUNT(resent - ctx->resent_before);
}

static void close_ctx(struct conn_ctx *base)
{
	struct verbs_ctx *ctx = (struct verbs_ctx *)base;

	cq_close(ctx->cq ?: ctx->idle_cq, ctx->channel);
	cm_close(&ctx->cm);
	verbs_close_context(&ctx->device);
}

const struct connector cm_connector = {
	.ctx_bytes = sizeof(struct verbs_ctx),
	.connection_bytes = sizeof(struct verbs_connection),
	.open = open_cm,
	.start_step = start_step,
	.wait_events = wait_events,
	.release = release,
	.report = report_cm,
	.close = close_ctx,
};

const struct connector manual_connector = {
	.ctx_bytes = sizeof(struct verbs_ctx),
	.connection_bytes = sizeof(struct verbs_connection),
	.open = open_manual,
	.start_step = start_step,
	.wait_events = wait_events,
	.release = release,
	.close = close_ctx,
};
