/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded in front of Soft-RoCE, it passes the device off as iWARP on Linux 6.1. Its one GID is eth0's
 * Ethernet address and names no interface. It refuses immediate data and, like siw, a receive with no
 * entry. A listener takes callers of its own address family only.
 */
#include <dlfcn.h>
#include <errno.h>
#include <net/ethernet.h>
#include <netinet/ether.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

#define SHOWN __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static struct ibv_context_ops real;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	if (first->opcode == IBV_WR_SEND_WITH_IMM || first->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		return -EINVAL;
	return real.post_send(qp, first, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
	return first->num_sge ? real.post_recv(qp, first, bad) : -EINVAL;
}

SHOWN struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **devices = NEXT(ibv_get_device_list)(num_devices);

	devices[0]->transport_type = IBV_TRANSPORT_IWARP;
	return devices;
}

SHOWN struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NEXT(ibv_open_device)(device);

	real = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	return context;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
SHOWN ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
				   size_t max_entries, uint32_t flags, size_t entry_size)
{
	FILE *file = fopen("/sys/class/net/eth0/address", "re");
	char address[18];

	(void)context, (void)max_entries, (void)flags, (void)entry_size;
	*entries = (struct ibv_gid_entry){ .port_num = 1, .gid_type = IBV_GID_TYPE_IB };
	ether_aton_r(fgets(address, sizeof address, file), (struct ether_addr *)entries->gid.raw);
	fclose(file);
	return 1;
}

SHOWN int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	NEXT(rdma_set_option)(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &(int){ 1 }, sizeof(int));
	return NEXT(rdma_bind_addr)(id, addr);
}
