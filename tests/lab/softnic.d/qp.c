/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP's states, and the attributes that each change of state needs. */
#include "softnic.h"

#include <errno.h>
#include <string.h>

struct masks {
	int required, optional;
};

/* Returns false if there is no such transition. */
static bool transition(const struct qp *qp, enum ibv_qp_state to, struct masks *masks)
{
	int entry = qp_is_connected(qp) ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY;
	bool rc = qp_is_rc(qp);

	*masks = (struct masks){ 0 };
	if (qp->state == IBV_QPS_RESET && to == IBV_QPS_INIT) {
		masks->required = IBV_QP_PKEY_INDEX | IBV_QP_PORT | entry;
	} else if (qp->state == IBV_QPS_INIT && to == IBV_QPS_INIT) {
		masks->optional = IBV_QP_PKEY_INDEX | IBV_QP_PORT | entry;
	} else if (qp->state == IBV_QPS_INIT && to == IBV_QPS_RTR) {
		masks->optional = IBV_QP_PKEY_INDEX | entry;
		if (qp_is_connected(qp))
			masks->required = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
		if (rc)
			masks->required |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	} else if (qp->state == IBV_QPS_RTR && to == IBV_QPS_RTS) {
		masks->optional = entry | (rc ? IBV_QP_MIN_RNR_TIMER : 0);
		masks->required = IBV_QP_SQ_PSN;
		if (rc)
			masks->required |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					   IBV_QP_MAX_QP_RD_ATOMIC;
		if (qp->type == IBV_QPT_DRIVER)
			masks->optional |= IBV_QP_RNR_RETRY;
	} else if (qp->state == IBV_QPS_RTS && to == IBV_QPS_RTS) {
		masks->optional = entry | (rc ? IBV_QP_MIN_RNR_TIMER : 0);
	} else {
		return to == IBV_QPS_RESET || (to == IBV_QPS_ERR && qp->state != IBV_QPS_RESET);
	}
	return true;
}

static bool values_fit(const struct port *port, const struct ib_uverbs_modify_qp *in)
{
	uint32_t mask = in->attr_mask;

	if (mask & IBV_QP_PORT && in->port_num != 1)
		return false;
	if (mask & IBV_QP_PKEY_INDEX && in->pkey_index >= port->pkey_count)
		return false;
	if (mask & IBV_QP_PATH_MTU && (in->path_mtu < IBV_MTU_256 || in->path_mtu > IBV_MTU_4096))
		return false;
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC && in->max_rd_atomic > MAX_RD_ATOMIC)
		return false;
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC && in->max_dest_rd_atomic > MAX_RD_ATOMIC)
		return false;
	if (!(mask & IBV_QP_AV))
		return true;
	if (in->dest.is_global)
		return in->dest.sgid_index < port->gid_count;
	return port->link_layer == IBV_LINK_LAYER_INFINIBAND;
}

static void keep(struct ib_uverbs_modify_qp *attr, const struct ib_uverbs_modify_qp *in)
{
#define KEEP(bit, field) attr->field = in->attr_mask & (bit) ? in->field : attr->field
	KEEP(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	KEEP(IBV_QP_PKEY_INDEX, pkey_index);
	KEEP(IBV_QP_QKEY, qkey);
	KEEP(IBV_QP_AV, dest);
	KEEP(IBV_QP_PATH_MTU, path_mtu);
	KEEP(IBV_QP_TIMEOUT, timeout);
	KEEP(IBV_QP_RETRY_CNT, retry_cnt);
	KEEP(IBV_QP_RNR_RETRY, rnr_retry);
	KEEP(IBV_QP_RQ_PSN, rq_psn);
	KEEP(IBV_QP_SQ_PSN, sq_psn);
	KEEP(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	KEEP(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	KEEP(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	KEEP(IBV_QP_DEST_QPN, dest_qp_num);
}

static void rewind_queue(struct work_queue *queue)
{
	queue->next = queue->seen = 0;
	queue->done = queue->posted = queue->retired = 0;
}

/* The kernel drops the attributes of the half of RC that an XRC QP lacks. */
static int ignored_mask(const struct qp *qp)
{
	if (qp->type == IBV_QPT_XRC_SEND)
		return IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (qp->type == IBV_QPT_XRC_RECV)
		return IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	return 0;
}

int qp_modify(struct qp *qp, const struct ib_uverbs_modify_qp *in)
{
	int mask = in->attr_mask & ~(IBV_QP_STATE | IBV_QP_CUR_STATE | ignored_mask(qp));
	struct masks masks;

	/* What has been posted meets the state in which it was posted. */
	nic_serve(qp);
	enum ibv_qp_state to = in->attr_mask & IBV_QP_STATE ? in->qp_state : qp->state;

	if (!transition(qp, to, &masks) || (mask & ~masks.optional) != (masks.required & ~ignored_mask(qp)) ||
	    !values_fit(port_of(&qp->object), in)) {
		note("QP %#x cannot go from state %d to %d with mask %#x", qp_number(qp), qp->state, to,
		     mask);
		return EINVAL;
	}
	keep(&qp->attr, in);
	qp->state = to;
	if (to == IBV_QPS_RESET) {
		rewind_queue(&qp->sq);
		rewind_queue(&qp->rq);
		qp->retrying_for = IBV_WC_SUCCESS;
	}
	if (to == IBV_QPS_RTS)
		note("QP %#x of %s is ready: dlid=%u sgid_index=%u pkey_index=%u", qp_number(qp),
		     basename(port_of(&qp->object)->path), qp->attr.dest.dlid, qp->attr.dest.sgid_index,
		     qp->attr.pkey_index);
	return 0;
}

/* mlx5 keeps the logarithm. */
static uint8_t round_up_to_power_of_two(uint8_t value)
{
	uint8_t power = 1;

	while (power < value)
		power *= 2;
	return power;
}

void qp_query(const struct qp *qp, struct ib_uverbs_query_qp_resp *out)
{
	const struct ib_uverbs_modify_qp *attr = &qp->attr;

	*out = (struct ib_uverbs_query_qp_resp){
		.dest = attr->dest,
		.max_send_wr = qp->sq.asked,
		.max_recv_wr = qp->rq.asked,
		.max_inline_data = qp->max_inline,
		.qkey = attr->qkey,
		.rq_psn = attr->rq_psn,
		.sq_psn = attr->sq_psn,
		.dest_qp_num = attr->dest_qp_num,
		.qp_access_flags = attr->qp_access_flags,
		.pkey_index = attr->pkey_index,
		.qp_state = qp->state,
		.cur_qp_state = qp->state,
		.path_mtu = attr->path_mtu,
		.max_rd_atomic = round_up_to_power_of_two(attr->max_rd_atomic),
		.max_dest_rd_atomic = round_up_to_power_of_two(attr->max_dest_rd_atomic),
		.min_rnr_timer = attr->min_rnr_timer,
		.port_num = 1,
		.timeout = attr->timeout,
		.retry_cnt = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
	};
}
