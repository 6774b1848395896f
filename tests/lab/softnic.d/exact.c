/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libmlx5 rounds every queue up, and leaves out empty scatter entries. Other providers do not, so with the
 * limit `exact` a program is held to what it asked for, and a breach ends it. A request keeps its place until
 * its own completion or a later one has been polled, and a CQ must have room for all that could complete.
 */
#include "softnic.h"

_Thread_local uint32_t exact_asked_cqe;

static struct ibv_context_ops real;
static struct verbs_context real_extended;

static struct retirement *retirement(const struct cq *cq, uint32_t index)
{
	return &fabric->retirements[cq - fabric->cqs][index % MAX_EXACT_CQES];
}

static void retire_polled(struct cq *cq)
{
	uint32_t polled = cq->produced - driver_of(&cq->object)->unpolled(cq);

	for (; cq->polled != polled; cq->polled++) {
		const struct retirement *entry = retirement(cq, cq->polled);
		struct qp *qp = &fabric->qps[entry->qp];

		(entry->is_receive ? &qp->rq : &qp->sq)->retired = entry->count;
	}
}

/* Called for a CQE that is about to be written. */
void exact_record(struct cq *cq, const struct qp *qp, bool is_receive)
{
	retire_polled(cq);
	if (cq->produced - cq->polled >= MAX_EXACT_CQES)
		die("too many completions to keep exact count of");
	*retirement(cq, cq->produced) =
		(struct retirement){ qp - fabric->qps, is_receive, is_receive ? qp->rq.done : qp->sq.done };
}

static void count_sends(struct qp *qp)
{
	const struct driver *driver = driver_of(&qp->object);
	uint16_t posted = driver->read_doorbell(&qp->object, qp->sq.doorbell);
	struct request request;

	for (; qp->sq.seen != posted; qp->sq.seen += request.wqe_count) {
		driver->read_request(qp, qp->sq.seen, &request);
		qp->sq.posted++;
		fabric->cqs[qp->sq.cq].promised += request.is_signalled;
	}
}

static void count_receives(struct qp *qp)
{
	uint16_t added = driver_of(&qp->object)->read_doorbell(&qp->object, qp->rq.doorbell) - qp->rq.seen;

	qp->rq.seen += added;
	qp->rq.posted += added;
	fabric->cqs[qp->rq.cq].promised += added;
}

static void check_queue(const struct work_queue *queue, const char *name)
{
	struct cq *cq = &fabric->cqs[queue->cq];

	retire_polled(cq);
	if ((int32_t)(queue->posted - queue->retired) > (int32_t)queue->asked)
		die("the %s queue is full", name);
	if ((int32_t)(cq->promised - cq->polled) > (int32_t)cq->asked)
		die("the completion queue could overrun");
}

/* The posts are read before the polls, so a program that keeps within its queues is never blamed. */
void exact_check(struct qp *qp)
{
	if (qp->state == IBV_QPS_ERR)
		return;
	count_sends(qp);
	check_queue(&qp->sq, "send");
	if (qp->srq)
		return;
	count_receives(qp);
	check_queue(&qp->rq, "receive");
}

/* The rest stands before the provider, to see what does not reach the adapter. */

static const struct limits *exact_limits(const struct ibv_context *context)
{
	const struct context *own = context_of(context->cmd_fd);

	return own && own->port->limits.exact ? &own->port->limits : NULL;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	for (const struct ibv_send_wr *wr = first; wr; wr = wr->next)
		for (int i = 0; i < wr->num_sge; i++)
			if (!wr->sg_list[i].length)
				die("an empty scatter entry, which some adapters take for 2 GiB");
	return real.post_send(qp, first, bad);
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int comp_vector)
{
	exact_asked_cqe = exact_limits(context) ? cqe : 0;
	struct ibv_cq *cq = NEXT(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);

	exact_asked_cqe = 0;
	return cq;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	exact_asked_cqe = attr->cqe;
	struct ibv_cq_ex *cq = real_extended.create_cq_ex(context, attr);

	exact_asked_cqe = 0;
	return cq;
}

/* A refusal leaves errno alone, as bnxt_re's does. */
static bool refuses(const struct ibv_context *context, const struct ibv_qp_cap *cap)
{
	const struct limits *limits = exact_limits(context);

	return limits &&
	       (cap->max_inline_data > limits->max_inline || cap->max_send_wr > limits->max_send_wr);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	return refuses(pd->context, &qp_init_attr->cap) ? NULL : NEXT(ibv_create_qp)(pd, qp_init_attr);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	return refuses(context, &attr->cap) ? NULL : real_extended.create_qp_ex(context, attr);
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NEXT(ibv_open_device)(device);

	if (!context || !exact_limits(context))
		return context;
	struct verbs_context *extended = verbs_get_ctx(context);

	real = context->ops;
	real_extended = *extended;
	context->ops.post_send = post_send;
	extended->create_cq_ex = create_cq_ex;
	extended->create_qp_ex = create_qp_ex;
	return context;
}
