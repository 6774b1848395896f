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

static int ask_for_event(struct verbs_hub *hub)
{
	errno = ibv_req_notify_cq(hub->cq, 0);
	return errno ? fail(&hub->base.error, "device", NULL, "cannot ask for completion events: %m") : 0;
}

int proof_open(struct verbs_hub *hub, struct ibv_pd *pd)
{
	hub->pd = pd;
	hub->channel = ibv_create_comp_channel(pd->context);
	if (hub->channel)
		fcntl(hub->channel->fd, F_SETFL, O_NONBLOCK);
	hub->cq = ibv_create_cq(pd->context, (int)hub->base.count, NULL, hub->channel, 0);
	if (!hub->cq)
		return machine_blame_memlock("make a completion queue", hub->base.count * COMPLETION_BYTES,
					     &hub->base.error)
			       ?: fail(&hub->base.error, "device", "lower --count, or raise --threads",
				       "cannot make a completion queue for %u connections: %m",
				       hub->base.count);
	return hub->channel ? ask_for_event(hub) : 0;
}

void proof_close(struct verbs_hub *hub)
{
	if (hub->cq)
		ibv_destroy_cq(hub->cq);
	if (hub->channel)
		ibv_destroy_comp_channel(hub->channel);
}

struct ibv_qp_init_attr proof_queue(const struct verbs_hub *hub)
{
	return (struct ibv_qp_init_attr){
		.send_cq = hub->cq,
		.recv_cq = hub->cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
}

const char *proof_expect(struct verbs_connection *connection)
{
	struct ibv_recv_wr request = { .wr_id = (uintptr_t)connection, .sg_list = &(struct ibv_sge){ 0 } };

	if (connection->base.hub->terms->dials)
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

const char *proof_take(struct verbs_connection *connection, enum step step)
{
	const struct verbs_hub *hub = (struct verbs_hub *)connection->base.hub;
	struct ibv_qp *qp = connection->qp;

	if (step == STEP_CREATE_QP) {
		struct ibv_qp_init_attr attr = proof_queue(hub);

		connection->qp = ibv_create_qp(hub->pd, &attr);
		return connection->qp ? NULL : reason_of(errno);
	}
	if (step == STEP_FIRST_MESSAGE)
		return hub->base.terms->dials ? send_message(connection) : NULL;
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

static void take_completion(struct verbs_hub *hub, const struct ibv_wc *wc)
{
	struct verbs_connection *connection = (struct verbs_connection *)(uintptr_t)wc->wr_id;

	if (wc->status)
		RDMM_LOG("connect", "completion: %s", ibv_wc_status_str(wc->status));
	else if (connection->id &&
		 !connection->established) /* the message stands in for a lost confirmation */
		rdma_notify(connection->id, IBV_EVENT_COMM_EST);
	hub->base.heard(&connection->base, STEP_FIRST_MESSAGE, completion_reason(wc->status));
}

int proof_reap(struct verbs_hub *hub)
{
	struct ibv_wc done[REAP_BATCH];
	int count = 0;

	while (hub->cq && (count = ibv_poll_cq(hub->cq, REAP_BATCH, done)) > 0)
		for (int i = 0; i < count; i++)
			take_completion(hub, &done[i]);
	return count < 0 ? fail(&hub->base.error, "device", NULL, "cannot poll the completion queue") : 0;
}

static int take_event(struct verbs_hub *hub)
{
	int taken = verbs_take_event(hub->channel, &hub->base.error);

	return taken > 0 ? ask_for_event(hub) : taken;
}

int proof_listen(struct verbs_hub *hub, int fd, int wait_ms)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 },
				{ hub->channel ? hub->channel->fd : -1, POLLIN, 0 },
				{ hub->base.wake_fd, POLLIN, 0 } };
	bool spins = hub->cq && !hub->channel;

	if (spins && wait_ms)
		sched_yield();
	poll(fds, ARRAY_SIZE(fds), spins ? 0 : wait_ms);
	if (hub->cq && fds[1].revents && take_event(hub))
		return -1;
	return proof_reap(hub) ?: fds[0].revents != 0;
}
