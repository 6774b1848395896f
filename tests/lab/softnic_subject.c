/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * softnic-subject DEVICE DEVICE [NAME=NUMBER...] posts one request between two QPs of its own, and prints how
 * it ended. With no settings the request is right. Each setting() below is a way to make it wrong.
 */
#include <errno.h>
#include <infiniband/efadv.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { REGION_BYTES = 8192, QKEY = 0x11, PSN = 5, SENT_BYTE = 0xa5 };
enum { PEER_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC };

struct end {
	const char *name; /* a setting applies to one end if it starts with this and a dot */
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	uint8_t *buffer;
	uint64_t iova;
	uint32_t key;
	struct ibv_ah_attr address;
};

static char **arguments;
static enum ibv_qp_type type;

static long setting(const struct end *end, const char *name, long otherwise)
{
	char prefix[64];
	int length = snprintf(prefix, sizeof prefix, "%s%s%s=", end ? end->name : "", end ? "." : "", name);

	for (char **argument = arguments; *argument; argument++)
		if (strncmp(*argument, prefix, length) == 0)
			return strtol(*argument + length, NULL, 0);
	return end ? setting(NULL, name, otherwise) : otherwise;
}

static void need(bool done, const char *step)
{
	if (done)
		return;
	printf("%s: %s\n", step, strerror(errno));
	exit(0);
}

/* The buffer is a file, whose second half is the region. */
static void register_buffer(struct end *end)
{
	int access = setting(end, "access", IBV_ACCESS_LOCAL_WRITE | PEER_ACCESS);
	struct ibv_pd *pd = setting(end, "other_pd", 0) ? ibv_alloc_pd(end->context) : end->pd;
	size_t bytes = setting(end, "region_bytes", REGION_BYTES);
	int fd = memfd_create("buffer", 0);
	struct ibv_mr *mr;

	need(ftruncate(fd, 2 * REGION_BYTES) == 0, "ftruncate");
	end->buffer = mmap(NULL, REGION_BYTES, setting(end, "protection", PROT_READ | PROT_WRITE), MAP_SHARED,
			   fd, REGION_BYTES);
	end->iova = setting(end, "iova", (uintptr_t)end->buffer);
	if (setting(end, "dmabuf", 0))
		mr = ibv_reg_dmabuf_mr(pd, REGION_BYTES, bytes, end->iova, setting(end, "fd", fd), access);
	else
		mr = ibv_reg_mr_iova2(pd, end->buffer, bytes, end->iova, access);
	need(mr, "register");
	end->key = mr->lkey ^ setting(end, "key_flip", 0);
	if (setting(end, "deregister", 0))
		ibv_dereg_mr(mr);
}

static void create_qp(struct end *end)
{
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { setting(end, "sq", 5), setting(end, "rq", 5), 1, 1, 32 },
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
	};

	if (type == IBV_QPT_DRIVER) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ;
		end->qp = efadv_create_qp_ex(end->context, &attr, &srd, sizeof srd);
	} else {
		end->qp = ibv_create_qp_ex(end->context, &attr);
	}
	need(end->qp, "create_qp");
}

static void open_end(struct end *end, const char *device_name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_port_attr port;

	for (struct ibv_device **device = devices; device && *device; device++)
		if (strcmp(ibv_get_device_name(*device), device_name) == 0)
			end->context = ibv_open_device(*device);
	need(end->context, "open");
	need(ibv_query_port(end->context, 1, &port) == 0, "query_port");
	end->address = (struct ibv_ah_attr){
		.dlid = setting(end, "lid", port.lid),
		.is_global = setting(NULL, "global", port.link_layer != IBV_LINK_LAYER_INFINIBAND),
		.grh.sgid_index = setting(NULL, "sgid_index", 0),
		.port_num = 1,
	};
	need(ibv_query_gid(end->context, 1, 0, &end->address.grh.dgid) == 0, "query_gid");
	end->address.grh.dgid.raw[15] ^= setting(end, "gid_flip", 0);
	end->pd = ibv_alloc_pd(end->context);
	end->cq = ibv_create_cq(end->context, setting(end, "cq", 64), NULL, NULL, 0);
	need(end->pd && end->cq, "create_cq");
	register_buffer(end);
	create_qp(end);
}

static void connect_end(const struct end *end, const struct end *peer)
{
	bool rc = type == IBV_QPT_RC, connected = rc || type == IBV_QPT_UC;
	int masks[] = {
		[IBV_QPS_INIT] =
			IBV_QP_PKEY_INDEX | IBV_QP_PORT | (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY),
		[IBV_QPS_RTR] = connected ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN : 0,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};
	struct ibv_qp_attr attr = {
		.path_mtu = setting(end, "mtu", IBV_MTU_1024),
		.qkey = setting(end, "qkey", QKEY),
		.rq_psn = setting(end, "rq_psn", PSN),
		.sq_psn = PSN,
		.dest_qp_num = peer->qp->qp_num + setting(end, "qpn_offset", 0),
		.qp_access_flags = setting(end, "qp_access", PEER_ACCESS),
		.ah_attr = peer->address,
		.pkey_index = setting(end, "pkey_index", 0),
		.max_rd_atomic = setting(end, "rd_atomic", 1),
		.max_dest_rd_atomic = setting(end, "dest_rd_atomic", 1),
		.port_num = setting(end, "port", 1),
		.timeout = 1,
	};

	if (rc) {
		masks[IBV_QPS_RTR] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		masks[IBV_QPS_RTS] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_MAX_QP_RD_ATOMIC;
	}
	if (rc || type == IBV_QPT_DRIVER)
		masks[IBV_QPS_RTS] |= IBV_QP_RNR_RETRY;
	masks[IBV_QPS_RTR] ^= setting(end, "rtr_mask_flip", 0);
	long last = setting(end, "state", IBV_QPS_RTS);

	for (long state = setting(end, "first_state", IBV_QPS_INIT); state <= MIN(last, IBV_QPS_RTS);
	     state++) {
		attr.qp_state = state;
		need(!(errno = ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | masks[state])), "modify_qp");
	}
	attr.qp_state = last;
	if (last > IBV_QPS_RTS)
		need(!(errno = ibv_modify_qp(end->qp, &attr, IBV_QP_STATE)), "modify_qp");
}

/* The provider refuses to post on a QP that it knows is not ready, so this goes behind its back. */
static void return_to_init(const struct end *end)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint64_t body[sizeof(struct ib_uverbs_modify_qp) / sizeof(uint64_t)];
	} command = { { IB_USER_VERBS_CMD_MODIFY_QP, sizeof command / sizeof(uint32_t) } };
	const struct ib_uverbs_modify_qp steps[] = {
		{ .qp_handle = end->qp->handle, .attr_mask = IBV_QP_STATE, .qp_state = IBV_QPS_RESET },
		{ .qp_handle = end->qp->handle,
		  .attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		  .qp_state = IBV_QPS_INIT,
		  .port_num = 1 },
	};

	for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
		memcpy(command.body, &steps[i], sizeof command.body);
		need(write(end->context->cmd_fd, &command, sizeof command) > 0, "write");
	}
}

static void post_receives(const struct end *end)
{
	struct ibv_sge sge = { end->iova + setting(end, "offset", 0), setting(end, "room", REGION_BYTES / 2),
			       end->key };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	for (long i = setting(NULL, "receives", 1); i > 0; i--)
		need(!(errno = ibv_post_recv(end->qp, &wr, &bad)), "post_recv");
}

static int post_srd(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr, const struct end *to, uint64_t there)
{
	ibv_wr_start(qp);
	qp->wr_flags = wr->send_flags;
	if (wr->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, to->key, there);
	else
		ibv_wr_send(qp);
	ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	return ibv_wr_complete(qp);
}

static void post_request(const struct end *from, struct end *to)
{
	struct ibv_sge sge = { from->iova + setting(from, "offset", 0), setting(NULL, "bytes", 64),
			       from->key };
	uint64_t there = to->iova + setting(to, "offset", 0);
	struct ibv_send_wr *bad;
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = setting(NULL, "opcode", IBV_WR_SEND),
		.send_flags = IBV_SEND_SIGNALED | (setting(NULL, "inline", 0) ? IBV_SEND_INLINE : 0),
		.wr.rdma = { there, to->key },
	};

	if (type == IBV_QPT_UD || type == IBV_QPT_DRIVER) {
		wr.wr.ud.ah = ibv_create_ah(from->pd, &to->address);
		wr.wr.ud.remote_qpn = to->qp->qp_num + setting(from, "qpn_offset", 0);
		wr.wr.ud.remote_qkey = QKEY;
		need(wr.wr.ud.ah, "create_ah");
	} else if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 0x0101010101010101ULL * SENT_BYTE;
		wr.wr.atomic.rkey = to->key;
	}
	errno = type == IBV_QPT_DRIVER ? post_srd(ibv_qp_to_qp_ex(from->qp), &wr, to, there)
				       : ibv_post_send(from->qp, &wr, &bad);
	need(!errno, "post_send");
}

/* Prints so many completions, waiting for each, and then any that are there already. */
static void print_completions(const struct end *end, long awaited)
{
	struct ibv_wc wc;
	int found;

	while ((found = ibv_poll_cq(end->cq, 1, &wc)) > 0 || (found == 0 && awaited > 0)) {
		if (found && wc.status == IBV_WC_GENERAL_ERR)
			printf("%s: vendor error %u\n", end->name, wc.vendor_err);
		else if (found)
			printf("%s: %s\n", end->name, ibv_wc_status_str(wc.status));
		else
			usleep(100);
		awaited -= found;
	}
}

static void print_event(const struct end *end)
{
	struct ibv_async_event event;

	if (!setting(end, "await_event", 0))
		return;
	fputs("awaiting an event\n", stderr);
	need(ibv_get_async_event(end->context, &event) == 0, "get_async_event");
	printf("%s event: %s\n", end->name, ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event);
}

int main(int argc, char **argv)
{
	struct end local = { "local" }, remote = { "remote" };

	if (argc < 3)
		return 2;
	arguments = argv;
	type = setting(NULL, "type", IBV_QPT_RC);
	open_end(&local, argv[1]);
	open_end(&remote, argv[2]);
	connect_end(&local, &remote);
	connect_end(&remote, &local);
	if (setting(NULL, "return_to_init", 0))
		return_to_init(&local);
	bool reads = setting(NULL, "opcode", IBV_WR_SEND) == IBV_WR_RDMA_READ;
	long requests = setting(NULL, "requests", 1);

	memset((reads ? &remote : &local)->buffer, SENT_BYTE, REGION_BYTES);
	post_receives(&remote);
	for (long i = 0; i < requests; i++)
		post_request(&local, &remote);
	if (setting(NULL, "pause", 0))
		pause(); /* until the adapter ends the process */
	print_event(&local);
	print_event(&remote);
	print_completions(&local, setting(&local, "await", requests));
	print_completions(&remote, setting(&remote, "await", 0));
	const uint8_t *destination = (reads ? &local : &remote)->buffer;
	unsigned moved = 0;

	for (unsigned i = 0; i < REGION_BYTES; i++)
		moved += destination[i] == SENT_BYTE;
	printf("moved: %u\n", moved);
	return 0;
}
