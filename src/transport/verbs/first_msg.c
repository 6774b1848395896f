/* SPDX-License-Identifier: BSD-2-Clause */
/* Small queue pairs, and the empty message that proves each of them. */
#include "transport/verbs/first_msg.h"

#include "host/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>

enum { REAP_BATCH = 16, COMPLETION_BYTES = 64 };

const char *verbs_reason(int status)
{
	return status ? reason_of(verbs_errno(status)) : NULL;
}

static int ask_for_event(struct verbs_ctx *ctx)
{
	errno = ibv_req_notify_cq(ctx->cq, 0);
	return errno ? fail(&ctx->base.error, "device", NULL, "cannot ask for completion events: %m") : 0;
}

int first_msg_open(struct verbs_ctx *ctx, struct ibv_pd *pd)
{
	ctx->pd = pd;
	ctx->channel = ibv_create_comp_channel(pd->context);
	if (ctx->channel)
		fcntl(ctx->channel->fd, F_SETFL, O_NONBLOCK);
	ctx->cq = ibv_create_cq(pd->context, (int)ctx->base.count, NULL, ctx->channel, 0);
	if (!ctx->cq)
		return machine_blame_memlock("make a completion queue", ctx->base.count * COMPLETION_BYTES,
					     &ctx->base.error)
			       ?: fail(&ctx->base.error, "device", "lower --count, or raise --threads",
				       "cannot make a completion queue for %u connections: %m",
				       ctx->base.count);
	return ctx->channel ? ask_for_event(ctx) : 0;
}

void first_msg_close(struct verbs_ctx *ctx)
{
	if (ctx->cq)
		ibv_destroy_cq(ctx->cq);
	if (ctx->channel)
		ibv_destroy_comp_channel(ctx->channel);
}

struct ibv_qp_init_attr first_msg_queue(const struct verbs_ctx *ctx)
{
	return (struct ibv_qp_init_attr){
		.send_cq = ctx->cq,
		.recv_cq = ctx->cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
}

const char *first_msg_expect(struct verbs_connection *connection)
{
	struct ibv_recv_wr request = { .wr_id = (uintptr_t)connection, .sg_list = &(struct ibv_sge){ 0 } };

	if (connection->base.ctx->params->dials)
		return NULL;
	return verbs_reason(verbs_offer_receives(connection->qp, NULL, &request));
}

static const char *send_message(struct verbs_connection *connection)
{
	struct ibv_send_wr *refused, request = { .wr_id = (uintptr_t)connection,
						 .opcode = IBV_WR_SEND,
						 .send_flags = IBV_SEND_SIGNALED };

	return verbs_reason(ibv_post_send(connection->qp, &request, &refused));
}

const char *first_msg_take(struct verbs_connection *connection, enum step step)
{
	const struct verbs_ctx *ctx = (struct verbs_ctx *)connection->base.ctx;
	struct ibv_qp *qp = connection->qp;

	if (step == STEP_CREATE_QP) {
		struct ibv_qp_init_attr attr = first_msg_queue(ctx);

		connection->qp = ibv_create_qp(ctx->pd, &attr);
		return connection->qp ? NULL : reason_of(errno);
	}
	if (step == STEP_FIRST_MESSAGE)
		return ctx->base.params->dials ? send_message(connection) : NULL;
	connection->qp = NULL;
	return qp ? verbs_reason(ibv_destroy_qp(qp)) : NULL;
}

static const char *completion_reason(enum ibv_wc_status status)
{
	return status == IBV_WC_SUCCESS		? NULL
	       : status == IBV_WC_RETRY_EXC_ERR ? "timeout"
	       : status == IBV_WC_WR_FLUSH_ERR	? "disconnected"
						: "bad_completion";
}

static void take_completion(struct verbs_ctx *ctx, const struct ibv_wc *wc)
{
	struct verbs_connection *connection = (struct verbs_connection *)(uintptr_t)wc->wr_id;

	if (wc->status)
		RDMM_LOG("connect", "completion: %s", ibv_wc_status_str(wc->status));
	else if (connection->id &&
		 !connection->established) /* the message stands in for a lost confirmation */
		rdma_notify(connection->id, IBV_EVENT_COMM_EST);
	ctx->base.heard(&connection->base, STEP_FIRST_MESSAGE, completion_reason(wc->status));
}

int first_msg_reap(struct verbs_ctx *ctx)
{
	struct ibv_wc done[REAP_BATCH];
	int count = 0;

	while (ctx->cq && (count = ibv_poll_cq(ctx->cq, REAP_BATCH, done)) > 0)
		for (int i = 0; i < count; i++)
			take_completion(ctx, &done[i]);
	return count < 0 ? fail(&ctx->base.error, "device", NULL, "cannot poll the completion queue") : 0;
}

static int take_event(struct verbs_ctx *ctx)
{
	int taken = verbs_take_event(ctx->channel, &ctx->base.error);

	return taken > 0 ? ask_for_event(ctx) : taken;
}

int first_msg_listen(struct verbs_ctx *ctx, int fd, int wait_ms)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 },
				{ ctx->channel ? ctx->channel->fd : -1, POLLIN, 0 },
				{ ctx->base.wake_fd, POLLIN, 0 } };
	bool spins = ctx->cq && !ctx->channel;

	if (spins && wait_ms)
		sched_yield();
	poll(fds, ARRAY_SIZE(fds), spins ? 0 : wait_ms);
	if (ctx->cq && fds[1].revents && take_event(ctx))
		return -1;
	return first_msg_reap(ctx) ?: fds[0].revents != 0;
}
