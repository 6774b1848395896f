/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's way to give an rdma_cm listener the address of a datagram queue: a first message from it. */
#include "transport/verbs/verbs.h"

#include <errno.h>
#include <sched.h>

static bool is_needed(const struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;

	return cfg->foreign && cfg->sends && cfg->peer_sends;
}

static int next_completion(struct verbs_worker *worker, struct ibv_wc *wc)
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

int verbs_introduce(struct verbs_worker *worker, const struct verbs_queue *queue)
{
	struct ibv_sge entry = { (uintptr_t)queue->base.source, INTRODUCTION_BYTES,
				 queue->regions->source->lkey };
	struct ibv_send_wr *bad, request = {
		.sg_list = &entry,
		.num_sge = 1,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htobe32(queue->qp->qp_num),
		.wr.ud = { queue->ah, queue->remote_qpn, queue->remote_qkey },
	};

	if (!is_needed(worker))
		return 0;
	if ((errno = ibv_post_send(queue->qp, &request, &bad)))
		return fail(&worker->base.error, "connect", NULL, "cannot send the first datagram: %m");
	return next_completion(worker, &(struct ibv_wc){ 0 });
}

static int meet(struct verbs_worker *worker)
{
	struct ibv_recv_wr *bad;
	struct ibv_ah_attr route;
	struct ibv_wc wc;

	if (next_completion(worker, &wc))
		return -1;
	struct verbs_queue *queue = verbs_receiver(worker, &wc);
	struct ibv_recv_wr *chain = queue->receives->chain, *one = chain + worker->base.cfg.recv_batch - 1;

	queue->remote_qpn = wc.src_qp;
	queue->remote_qkey = RDMA_UDP_QKEY;
	errno = EALREADY;
	if (queue->ah ||
	    ibv_init_ah_from_wc(verbs_device(worker)->context, worker->device->port.number, &wc,
				(struct ibv_grh *)(uintptr_t)chain->sg_list->addr, &route) ||
	    (errno = worker->srq ? ibv_post_srq_recv(worker->srq, one, &bad)
				 : ibv_post_recv(queue->qp, one, &bad)))
		return fail(&worker->base.error, "connect", NULL,
			    "cannot answer the peer's first datagram: %m");
	return verbs_queue_aim_datagrams(worker, queue, &route);
}

int verbs_await_introductions(struct verbs_worker *worker)
{
	for (uint32_t met = 0; is_needed(worker) && met < worker->base.cfg.queues; met++)
		if (meet(worker))
			return -1;
	return 0;
}
