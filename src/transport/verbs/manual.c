/* SPDX-License-Identifier: BSD-2-Clause */
/* The connector for queue pairs by hand. Its driver carries their numbers across after qp_init. */
#include "transport/verbs/first_msg.h"

static int manual_open(struct conn_ctx *ctx)
{
	static const enum step steps[] = { STEP_CREATE_QP, STEP_QP_INIT,       STEP_QP_RTR,
					   STEP_QP_RTS,	   STEP_FIRST_MESSAGE, STEP_DESTROY_QP };
	const struct device *device = ctx->params->device;

	if (device->port.link == LINK_IWARP)
		return fail(&ctx->error, "unsupported", NULL, "iWARP connects only through rdma_cm");
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		conn_steps_add(&ctx->sequence, steps[i], steps[i] == STEP_FIRST_MESSAGE);
	return first_msg_open((struct verbs_ctx *)ctx, ((struct verbs_device *)device->own)->pd);
}

static const char *initialise(struct verbs_connection *connection)
{
	const struct conn_ctx *ctx = connection->base.ctx;
	const struct device *device = ctx->params->device;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .pkey_index = ((struct verbs_device *)device->own)->pkey_index,
				    .port_num = device->port.number };
	const char *reason = verbs_reason(ibv_modify_qp(
		connection->qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));

	reason = reason ?: first_msg_expect(connection);
	if (!reason)
		ctx->ours->queues[connection->base.index].number = connection->qp->qp_num;
	return reason;
}

static const char *ready_to_receive(struct verbs_connection *connection)
{
	const struct conn_ctx *ctx = connection->base.ctx;
	const struct device *device = ctx->params->device;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = verbs_route_of(device, device->settings, ctx->first + connection->base.index),
		.path_mtu = __builtin_ctz(((struct verbs_device *)device->own)->mtu / 128),
		.dest_qp_num = ctx->theirs->queues[connection->base.index].number,
		.rq_psn = ctx->params->token & PSN_MASK,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = RNR_TIMER_10_US,
	};

	if (!attr.dest_qp_num)
		return "no_counterpart";
	return verbs_reason(ibv_modify_qp(connection->qp, &attr,
					  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
						  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
						  IBV_QP_MIN_RNR_TIMER));
}

static const char *ready_to_send(struct verbs_connection *connection)
{
	const struct conn_params *params = connection->base.ctx->params;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = params->token & PSN_MASK,
		.timeout = params->device->settings->qp_timeout,
		.retry_cnt = params->retries,
		.rnr_retry = RNR_RETRY_FOREVER,
		.max_rd_atomic = 1,
	};

	return verbs_reason(ibv_modify_qp(connection->qp, &attr,
					  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
						  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static const char *manual_take(struct connection *base, enum step step)
{
	struct verbs_connection *connection = verbs_connection(base);

	return step == STEP_QP_INIT  ? initialise(connection)
	       : step == STEP_QP_RTR ? ready_to_receive(connection)
	       : step == STEP_QP_RTS ? ready_to_send(connection)
				     : first_msg_take(connection, step);
}

static int manual_listen(struct conn_ctx *ctx, int wait_ms)
{
	return first_msg_listen((struct verbs_ctx *)ctx, -1, wait_ms);
}

static void manual_release(struct connection *connection)
{
	first_msg_take(verbs_connection(connection), STEP_DESTROY_QP);
}

static void manual_close(struct conn_ctx *ctx)
{
	first_msg_close((struct verbs_ctx *)ctx);
}

const struct connector manual_connector = {
	.ctx_bytes = sizeof(struct verbs_ctx),
	.connection_bytes = sizeof(struct verbs_connection),
	.open = manual_open,
	.take = manual_take,
	.listen = manual_listen,
	.release = manual_release,
	.close = manual_close,
};
