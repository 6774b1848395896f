/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's half of the commands that libibverbs writes to a device node. */
#include "softnic.h"

#include <errno.h>
#include <string.h>

enum { MAX_COMMAND_BYTES = 512, COMP_VECTORS = 8, PHYS_STATE_DISABLED = 3, PHYS_STATE_LINK_UP = 5 };

static int get_context(struct context *context, struct ib_uverbs_get_context_resp *out)
{
	context->async_fd = events_open();
	if (context->async_fd < 0)
		return errno;
	out->async_fd = context->async_fd;
	out->num_comp_vectors = COMP_VECTORS;
	port_driver(context->port)->get_context(out->driver_data);
	return 0;
}

static int query_device(const struct port *port, struct ib_uverbs_query_device_resp *out, void *driver_out,
			size_t driver_bytes)
{
	port_driver(port)->query_device(out, driver_out, driver_bytes);
	out->node_guid = out->sys_image_guid = htobe64(0xa088c20300010000 + (port - fabric->ports));
	out->vendor_id = port->limits.vendor_id;
	out->vendor_part_id = port->limits.part_id;
	out->max_cqe = port->limits.max_cqe;
	out->max_qp = FIRST_QPN + MAX_QPS;
	out->max_cq = MAX_CQS;
	out->max_mr = MAX_MRS;
	out->max_pd = out->max_ah = 1 << 16;
	out->max_mr_size = 1ULL << 47;
	out->page_size_cap = ~0xfffULL;
	out->max_pkeys = port->pkey_count;
	out->phys_port_cnt = 1;
	return 0;
}

static int query_port(struct port *port, const struct ib_uverbs_query_port *in,
		      struct ib_uverbs_query_port_resp *out)
{
	if (in->port_num != 1)
		return EINVAL;
	port_read_state(port);
	*out = (struct ib_uverbs_query_port_resp){
		.max_msg_sz = port->limits.max_msg_sz,
		.gid_tbl_len = port->gid_count,
		.pkey_tbl_len = port->pkey_count,
		.lid = port->lid,
		.sm_lid = port->sm_lid,
		.state = port->state,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = port->limits.active_mtu,
		.active_width = port->width,
		.active_speed = port->speed,
		.phys_state = port->state == IBV_PORT_DOWN ? PHYS_STATE_DISABLED : PHYS_STATE_LINK_UP,
		.link_layer = port->link_layer,
	};
	return 0;
}

static int alloc_pd(struct ib_uverbs_alloc_pd_resp *out)
{
	out->pd_handle = ++fabric->serial;
	return 0;
}

static int create_channel(struct ib_uverbs_create_comp_channel_resp *out)
{
	int fd = events_open();

	out->fd = fd;
	return fd < 0 ? errno : 0;
}

static int reg_mr(const struct context *context, const struct ib_uverbs_reg_mr *in,
		  struct ib_uverbs_reg_mr_resp *out)
{
	struct mr *mr;
	int cause = mr_register(context, in, NULL, &mr);

	if (cause)
		return cause;
	out->mr_handle = mr - fabric->mrs;
	out->lkey = out->rkey = mr->key;
	return 0;
}

static int dereg_mr(const struct ib_uverbs_dereg_mr *in)
{
	object_free(&fabric->mrs[in->mr_handle].object);
	return 0;
}

static int create_cq(const struct context *context, const struct ib_uverbs_create_cq *in,
		     struct ib_uverbs_create_cq_resp *out, const void *driver_in, void *driver_out)
{
	uint32_t asked = exact_asked_cqe ?: in->cqe;

	if (asked > context->port->limits.max_cqe || in->comp_vector >= COMP_VECTORS)
		return EINVAL;
	struct cq *cq = cq_new(context);

	if (!cq)
		return ENOMEM;
	cq->object.user_handle = in->user_handle;
	cq->channel_fd = in->comp_channel;
	cq->asked = asked;
	out->cq_handle = cq - fabric->cqs;
	out->cqe = in->cqe;
	int cause = driver_of(&cq->object)->create_cq(cq, in->cqe, driver_in, driver_out);

	if (cause)
		object_free(&cq->object);
	return cause;
}

static int destroy_cq(const struct ib_uverbs_destroy_cq *in, struct ib_uverbs_destroy_cq_resp *out)
{
	struct cq *cq = &fabric->cqs[in->cq_handle];

	for (const struct qp *qp = fabric->qps; qp <= fabric->qps + fabric->last_qp; qp++)
		if (qp->object.pid == self && (qp->sq.cq == in->cq_handle || qp->rq.cq == in->cq_handle))
			return EBUSY;
	for (const struct srq *srq = fabric->srqs; srq <= fabric->srqs + fabric->last_srq; srq++)
		if (srq->object.pid == self && srq->cq == in->cq_handle)
			return EBUSY;
	out->comp_events_reported = notifications_read(cq);
	out->async_events_reported = events_read(&cq->object);
	object_free(&cq->object);
	return 0;
}

static int create_srq(const struct context *context, const struct ib_uverbs_create_srq *in,
		      struct ib_uverbs_create_srq_resp *out)
{
	const struct driver *driver = port_driver(context->port);

	if (!driver->create_srq)
		return EOPNOTSUPP;
	struct srq *srq = srq_new(context);

	if (!srq)
		return ENOMEM;
	out->srq_handle = out->srqn = srq - fabric->srqs;
	out->max_wr = in->max_wr;
	out->max_sge = in->max_sge;
	return driver->create_srq(srq, in->max_sge, in->driver_data, out->driver_data);
}

static int open_xrcd(const struct port *port, struct ib_uverbs_open_xrcd_resp *out)
{
	out->xrcd_handle = ++fabric->serial;
	return port_driver(port)->create_srq ? 0 : EOPNOTSUPP;
}

static int close_xrcd(const struct ib_uverbs_close_xrcd *in)
{
	for (const struct qp *qp = fabric->qps; qp <= fabric->qps + fabric->last_qp; qp++)
		if (qp->object.pid == self && qp->xrcd == in->xrcd_handle)
			return EBUSY;
	for (const struct srq *srq = fabric->srqs; srq <= fabric->srqs + fabric->last_srq; srq++)
		if (srq->object.pid == self && srq->xrcd == in->xrcd_handle)
			return EBUSY;
	return 0;
}

static int create_xrc_srq(const struct context *context, const struct ib_uverbs_create_xsrq *in,
			  struct ib_uverbs_create_srq_resp *out)
{
	if (in->srq_type != IBV_SRQT_XRC)
		return EOPNOTSUPP;
	struct srq *srq = srq_new(context);

	if (!srq)
		return ENOMEM;
	srq->xrcd = in->xrcd_handle;
	srq->pd = in->pd_handle;
	srq->cq = in->cq_handle;
	out->srq_handle = out->srqn = srq - fabric->srqs;
	out->max_wr = in->max_wr;
	out->max_sge = in->max_sge;
	return driver_of(&srq->object)->create_srq(srq, in->max_sge, in->driver_data, out->driver_data);
}

static int destroy_srq(const struct ib_uverbs_destroy_srq *in)
{
	for (const struct qp *qp = fabric->qps; qp <= fabric->qps + fabric->last_qp; qp++)
		if (qp->object.pid == self && qp->srq == in->srq_handle)
			return EBUSY;
	object_free(&fabric->srqs[in->srq_handle].object);
	return 0;
}

static int create_qp(const struct context *context, const struct ib_uverbs_create_qp *in,
		     struct ib_uverbs_create_qp_resp *out)
{
	struct qp *qp = qp_new(context);

	if (!qp)
		return ENOMEM;
	qp->object.user_handle = in->user_handle;
	qp->type = in->qp_type;
	qp->pd = in->pd_handle;
	qp->xrcd = qp->type == IBV_QPT_XRC_RECV ? in->pd_handle : 0;
	qp->srq = in->is_srq ? in->srq_handle : 0;
	qp->max_inline = MIN(in->max_inline_data, context->port->limits.granted_inline);
	qp->sq = (struct work_queue){ .cq = in->send_cq_handle, .asked = in->max_send_wr };
	qp->rq = (struct work_queue){ .cq = in->recv_cq_handle, .asked = in->max_recv_wr };
	int cause = driver_of(&qp->object)->create_qp(qp, in->driver_data, out->driver_data);

	if (cause) {
		object_free(&qp->object);
		return cause;
	}
	out->qp_handle = qp - fabric->qps;
	out->qpn = qp_number(qp);
	out->max_send_wr = in->max_send_wr;
	out->max_recv_wr = in->max_recv_wr;
	out->max_send_sge = in->max_send_sge;
	out->max_recv_sge = in->max_recv_sge;
	out->max_inline_data = qp->max_inline;
	nic_start();
	return 0;
}

static int modify_qp(const struct ib_uverbs_modify_qp *in)
{
	return qp_modify(&fabric->qps[in->qp_handle], in);
}

static int query_qp(const struct ib_uverbs_query_qp *in, struct ib_uverbs_query_qp_resp *out)
{
	qp_query(&fabric->qps[in->qp_handle], out);
	return 0;
}

static int destroy_qp(const struct ib_uverbs_destroy_qp *in, struct ib_uverbs_destroy_qp_resp *out)
{
	struct qp *qp = &fabric->qps[in->qp_handle];

	note("QP %#x took %u requests", qp_number(qp), qp->sq.done);
	if (qp->backlog)
		note("QP %#x had %u requests overtaken", qp_number(qp), qp->backlog->overtaken);
	out->events_reported = events_read(&qp->object);
	object_free(&qp->object);
	return 0;
}

static int create_ah(const struct port *port, const struct ib_uverbs_create_ah *in,
		     struct ib_uverbs_create_ah_resp *out)
{
	const struct driver *driver = port_driver(port);

	if (in->attr.is_global && in->attr.grh.sgid_index >= port->gid_count)
		return EINVAL;
	return driver->create_ah ? driver->create_ah(&in->attr, out->driver_data) : 0;
}

/* Its flags only ask for time stamps, which every CQE has. */
static int create_cq_extended(const struct context *context, const struct ib_uverbs_ex_create_cq *in,
			      struct ib_uverbs_ex_create_cq_resp *out, size_t out_bytes)
{
	const struct ib_uverbs_create_cq plain = { 0, in->user_handle, in->cqe, in->comp_vector,
						   in->comp_channel };

	out->response_length = out_bytes;
	return create_cq(context, &plain, &out->base, in + 1, (char *)out + out_bytes);
}

static int run_extended(const struct context *context, const struct ib_uverbs_cmd_hdr *header)
{
	const struct ib_uverbs_ex_cmd_hdr *extension = (const void *)(header + 1);
	struct ib_uverbs_ex_query_device_resp *out = POINTER(extension->response);
	size_t bytes = header->out_words * sizeof(uint64_t);
	size_t driver_bytes = extension->provider_out_words * sizeof(uint64_t);
	uint32_t command = header->command & IB_USER_VERBS_CMD_COMMAND_MASK,
		 clock_khz = context->port->limits.clock_khz;

	if (command == IB_USER_VERBS_EX_CMD_CREATE_CQ && clock_khz)
		return create_cq_extended(context, (const void *)(extension + 1),
					  POINTER(extension->response), bytes);
	if (command != IB_USER_VERBS_EX_CMD_QUERY_DEVICE) {
		note("extended command %#x is not emulated", header->command);
		return EOPNOTSUPP;
	}
	memset(out, 0, bytes + driver_bytes);
	out->response_length = bytes;
	out->hca_core_clock = clock_khz;
	out->timestamp_mask = clock_khz ? STAMP_MASK : 0;
	return query_device(context->port, &out->base, (char *)out + bytes, driver_bytes);
}

int command_run(struct context *context, const struct ib_uverbs_cmd_hdr *header)
{
	/* An older provider's command is shorter, and what it lacks reads as zero. */
	_Alignas(uint64_t) uint8_t padded[MAX_COMMAND_BYTES] = { 0 };
	const void *in = padded;

	if (header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED)
		return run_extended(context, header);
	memcpy(padded, header + 1, MIN(header->in_words * sizeof(uint32_t) - sizeof *header, sizeof padded));
	/* These have no response. The others start with the address of theirs. */
	switch (header->command) {
	case IB_USER_VERBS_CMD_DEREG_MR:
		return dereg_mr(in);
	case IB_USER_VERBS_CMD_MODIFY_QP:
		return modify_qp(in);
	case IB_USER_VERBS_CMD_CLOSE_XRCD:
		return close_xrcd(in);
	case IB_USER_VERBS_CMD_DEALLOC_PD:
	case IB_USER_VERBS_CMD_DESTROY_AH:
		return 0;
	}
	void *out = POINTER(*(const uint64_t *)in);

	if (header->out_words)
		memset(out, 0, header->out_words * sizeof(uint32_t));
	switch (header->command) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
		return get_context(context, out);
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
		return query_device(context->port, out, NULL, 0);
	case IB_USER_VERBS_CMD_QUERY_PORT:
		return query_port(context->port, in, out);
	case IB_USER_VERBS_CMD_ALLOC_PD:
		return alloc_pd(out);
	case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
		return create_channel(out);
	case IB_USER_VERBS_CMD_REG_MR:
		return reg_mr(context, in, out);
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(context, in, out, (const struct ib_uverbs_create_cq *)in + 1,
				 (struct ib_uverbs_create_cq_resp *)out + 1);
	case IB_USER_VERBS_CMD_DESTROY_CQ:
		return destroy_cq(in, out);
	case IB_USER_VERBS_CMD_CREATE_SRQ:
		return create_srq(context, in, out);
	case IB_USER_VERBS_CMD_OPEN_XRCD:
		return open_xrcd(context->port, out);
	case IB_USER_VERBS_CMD_CREATE_XSRQ:
		return create_xrc_srq(context, in, out);
	case IB_USER_VERBS_CMD_DESTROY_SRQ:
		return destroy_srq(in);
	case IB_USER_VERBS_CMD_CREATE_QP:
		return create_qp(context, in, out);
	case IB_USER_VERBS_CMD_QUERY_QP:
		return query_qp(in, out);
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy_qp(in, out);
	case IB_USER_VERBS_CMD_CREATE_AH:
		return create_ah(context->port, in, out);
	default:
		note("command %u is not emulated", header->command);
		return EOPNOTSUPP;
	}
}
