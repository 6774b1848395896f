/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes every queue pair, and moves it through its states. */
#include "transport/verbs/qp.h"

#include <rdmameter.h>
#include <string.h>

enum {
	PORT_MASK = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	PATH_MASK = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER_MASK = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER_MASK = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

/* What verbs needs to know of each type, beside config/qp_types.c. */
static const struct {
	enum ibv_qp_type type;
	int masks[3]; /* for the moves to INIT, RTR and RTS */
} types[] = {
	[QP_RC] = { IBV_QPT_RC,
		    { PORT_MASK | IBV_QP_ACCESS_FLAGS, PATH_MASK | RESPONDER_MASK,
		      IBV_QP_SQ_PSN | REQUESTER_MASK } },
	[QP_UC] = { IBV_QPT_UC, { PORT_MASK | IBV_QP_ACCESS_FLAGS, PATH_MASK, IBV_QP_SQ_PSN } },
	[QP_UD] = { IBV_QPT_UD, { PORT_MASK | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN } },
	/* The kernel takes RC's attributes for either half, and drops those of the other. */
	[QP_XRC] = { IBV_QPT_XRC_SEND,
		     { PORT_MASK | IBV_QP_ACCESS_FLAGS, PATH_MASK | RESPONDER_MASK,
		       IBV_QP_SQ_PSN | REQUESTER_MASK } },
	[QP_SRD] = { IBV_QPT_DRIVER, { PORT_MASK | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN } },
};

int qp_create(struct verbs_conn *conn, enum qp_type type, struct ibv_qp_init_attr_ex *attr, bool managed)
{
	attr->qp_type = types[type].type;
	attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	errno = EINVAL; /* bnxt_re refuses a type or a size without setting it */
	if (qp_types[type].needs_efa)
		conn->qp = efa_create_srd(attr, conn->srd);
	else if (!managed)
		conn->qp = ibv_create_qp_ex(attr->pd->context, attr);
	else if (rdma_create_qp_ex(conn->id, attr) == 0)
		conn->qp = conn->id->qp;
	if (conn->qp)
		return 0;
	return errno ?: EINVAL;
}

int qp_create_target(struct verbs_conn *conn, struct ibv_xrcd *xrcd)
{
	struct ibv_qp_init_attr_ex attr = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = xrcd };

	conn->qp = ibv_create_qp_ex(xrcd->context, &attr);
	if (conn->qp)
		return 0;
	return errno ?: EINVAL;
}

int qp_destroy(struct verbs_conn *conn)
{
	struct ibv_qp *qp = conn->qp;

	conn->qp = NULL;
	if (conn->id && conn->id->qp)
		rdma_destroy_qp(conn->id);
	else if (qp)
		return verbs_errno(ibv_destroy_qp(qp));
	return 0;
}

/* Inside an InfiniBand subnet the global header is only overhead, unless something in it is wanted. */
static bool needs_grh(const struct port *port, const struct port *peer, const struct settings *s)
{
	return port->link != LINK_IB || port->needs_grh || peer->needs_grh || port->gid_index ||
	       peer->gid_index || s->grh || s->tclass || s->flow_labels.count ||
	       !ip_shares_prefix(&port->gid, &peer->gid, 64);
}

struct ibv_qp_attr qp_attributes(const struct device *device, const struct settings *s, uint32_t index)
{
	const struct verbs_device *own = device->own;
	const struct list *labels = &s->flow_labels;
	struct ibv_qp_attr attr = {
		.pkey_index = s->pkey_index ?: own->pkey_index,
		.port_num = device->port.number,
		.qkey = UD_QKEY,
		.path_mtu = __builtin_ctz(given_or(s->mtu, own->mtu) / 128),
		.ah_attr = { .grh = { .flow_label = labels->count ? labels->item[index % labels->count] : 0,
				      .sgid_index = device->port.gid_index,
				      .hop_limit = s->hop_limit,
				      .traffic_class = s->tclass },
			     .dlid = device->peer.lid,
			     .sl = s->sl,
			     .static_rate = s->static_rate,
			     .is_global = needs_grh(&device->port, &device->peer, s),
			     .port_num = device->port.number },
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = s->rnr_timer,
		.timeout = s->qp_timeout,
		.retry_cnt = s->retries,
		.rnr_retry = RNR_RETRY_FOREVER,
	};

	memcpy(attr.ah_attr.grh.dgid.raw, &device->peer.gid, sizeof device->peer.gid);
	return attr;
}

int qp_ask_cm(const struct verbs_conn *conn, struct ibv_qp_attr *attr, int *mask)
{
	return rdma_init_qp_attr(conn->id, attr, mask) ? errno : 0;
}

int qp_modify(const struct verbs_conn *conn, struct ibv_qp_attr *attr, int mask)
{
	return verbs_errno(ibv_modify_qp(conn->qp, attr, mask));
}

int qp_move(const struct verbs_conn *conn, enum qp_type type, enum ibv_qp_state state,
	    struct ibv_qp_attr *attr)
{
	int mask = IBV_QP_STATE | types[type].masks[state - IBV_QPS_INIT];
	uint8_t timeout = attr->timeout;

	attr->qp_state = state;
	int cause = conn->id ? qp_ask_cm(conn, attr, &mask) : 0;

	attr->timeout = timeout;
	return cause ?: qp_modify(conn, attr, mask);
}

void qp_set_rnr_timer(struct ibv_qp *qp, const struct settings *s)
{
	if (ibv_modify_qp(qp, &(struct ibv_qp_attr){ .min_rnr_timer = s->rnr_timer }, IBV_QP_MIN_RNR_TIMER))
		RDMM_LOG("cm", "the device keeps its receiver-not-ready timer");
}

/* siw refuses a receive with no entry. Only then is it given an empty one, which mlx4 takes for 2 GiB. */
int qp_post_receives(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *chain)
{
	struct ibv_recv_wr *bad;
	int cause = verbs_errno(srq ? ibv_post_srq_recv(srq, chain, &bad) : ibv_post_recv(qp, chain, &bad));

	if (cause != EINVAL || chain->num_sge)
		return cause;
	for (struct ibv_recv_wr *request = chain; request; request = request->next)
		request->num_sge = 1;
	return qp_post_receives(qp, srq, chain);
}
