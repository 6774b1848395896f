/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded in front of the reference device, it prints "spy: NAME=VALUE" on standard error for what
 * reaches verbs; of the data path, only the first call of each kind. With REFDEV_WR=1 it also gives the
 * device thread domains and a null memory region.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define SHOWN __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum { NULL_KEY = 0x7777 };

static struct ibv_context_ops real;

static void tell(const char *name, unsigned long value)
{
	fprintf(stderr, "spy: %s=%lu\n", name, value);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	unsigned long chain = 0, signalled = 0;

	tell("opcode", first->opcode);
	tell("inline", (first->send_flags & IBV_SEND_INLINE) != 0);
	if (first->num_sge)
		tell("lkey", first->sg_list->lkey);
	if (first->num_sge && first->sg_list->lkey != NULL_KEY)
		tell("payload", *(const uint64_t *)(uintptr_t)first->sg_list->addr);
	for (const struct ibv_send_wr *wr = first; wr; wr = wr->next, chain++)
		signalled += (wr->send_flags & IBV_SEND_SIGNALED) != 0;
	tell("send_chain", chain);
	tell("signalled", signalled);
	qp->context->ops.post_send = real.post_send;
	return real.post_send(qp, first, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
	unsigned long chain = 0;

	for (const struct ibv_recv_wr *wr = first; wr; wr = wr->next)
		chain++;
	tell("recv_chain", chain);
	qp->context->ops.post_recv = real.post_recv;
	return real.post_recv(qp, first, bad);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	tell("poll_batch", room);
	cq->context->ops.poll_cq = real.poll_cq;
	return real.poll_cq(cq, room, wc);
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	(void)context, (void)attr;
	tell("thread_domain", 1);
	return NULL;
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	struct ibv_mr *mr = calloc(1, sizeof *mr);

	if (mr)
		*mr = (struct ibv_mr){ pd->context, pd, .lkey = NULL_KEY };
	return mr;
}

SHOWN struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NEXT(ibv_open_device)(device);
	struct verbs_context *extended = verbs_get_ctx(context);

	real = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.poll_cq = poll_cq;
	context->num_comp_vectors = 4;
	if (extended) {
		extended->alloc_td = alloc_td;
		extended->alloc_null_mr = alloc_null_mr;
	}
	return context;
}

SHOWN struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				      unsigned access)
{
	tell("region_bytes", length);
	tell("relaxed", (access & IBV_ACCESS_RELAXED_ORDERING) != 0);
	tell("on_demand", (access & IBV_ACCESS_ON_DEMAND) != 0);
	return NEXT(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}

SHOWN struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				   struct ibv_comp_channel *channel, int comp_vector)
{
	tell("comp_vector", comp_vector);
	return NEXT(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
}

SHOWN struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	tell("dgid_prefix", attr->grh.dgid.raw[0]);
	tell("ah_flow_label", attr->grh.flow_label);
	return NEXT(ibv_create_ah)(pd, attr);
}

/* No emulated device has multicast. */
SHOWN int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	(void)qp, (void)lid;
	tell("group_suffix", gid->raw[15]);
	return 0;
}

SHOWN struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	tell("qp_type", qp_init_attr->qp_type);
	tell("send_entries", qp_init_attr->cap.max_send_wr);
	tell("recv_entries", qp_init_attr->cap.max_recv_wr);
	return NEXT(ibv_create_qp)(pd, qp_init_attr);
}

SHOWN int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if (attr_mask & IBV_QP_AV) {
		tell("dlid", attr->ah_attr.dlid);
		tell("sl", attr->ah_attr.sl);
		tell("static_rate", attr->ah_attr.static_rate);
		tell("global", attr->ah_attr.is_global);
		tell("hop_limit", attr->ah_attr.grh.hop_limit);
		tell("tclass", attr->ah_attr.grh.traffic_class);
		tell("flow_label", attr->ah_attr.grh.flow_label);
		tell("mtu", 128U << attr->path_mtu);
	}
	if (attr_mask & IBV_QP_TIMEOUT) {
		tell("timeout", attr->timeout);
		tell("retries", attr->retry_cnt);
		tell("reads", attr->max_rd_atomic);
	}
	if (attr_mask & IBV_QP_MIN_RNR_TIMER)
		tell("rnr_timer", attr->min_rnr_timer);
	if (attr_mask & IBV_QP_PKEY_INDEX)
		tell("pkey_index", attr->pkey_index);
	return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}

#undef ibv_query_port
SHOWN int ibv_query_port(struct ibv_context *context, uint8_t port_num,
			 struct _compat_ibv_port_attr *port_attr)
{
	int rc = NEXT(ibv_query_port)(context, port_num, port_attr);

	((struct ibv_port_attr *)port_attr)->pkey_tbl_len = 4;
	return rc;
}
