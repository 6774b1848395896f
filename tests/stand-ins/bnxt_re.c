/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded in front of Soft-RoCE, it passes the device off as Broadcom's. A QP's MTU reads back as 256,
 * and an SRQ cannot take a receive with no entry.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>

#define SHOWN __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static struct ibv_context_ops real;

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
	return first->num_sge ? real.post_srq_recv(srq, first, bad) : EIO;
}

SHOWN struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NEXT(ibv_open_device)(device);

	real = context->ops;
	context->ops.post_srq_recv = post_srq_recv;
	return context;
}

SHOWN int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	int status = NEXT(ibv_query_device)(context, device_attr);

	device_attr->vendor_id = 0x14e4;
	return status;
}

SHOWN int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		       struct ibv_qp_init_attr *init_attr)
{
	int status = NEXT(ibv_query_qp)(qp, attr, attr_mask, init_attr);

	attr->path_mtu = IBV_MTU_256;
	return status;
}
