/* SPDX-License-Identifier: BSD-2-Clause */
/* A verbs program for a real provider. Two of its QPs are connected to each other, and misbehave on request.
 */
#include "check.h"

#include <dlfcn.h>
#include <infiniband/mlx5dv.h>
#include <signal.h>

enum { DEPTH = 16, BYTES = 4096, PATIENCE_S = 100 };

static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_cq *cq;
static struct ibv_qp *near, *far;

static struct ibv_qp_init_attr_ex qp_settings(void)
{
	return (struct ibv_qp_init_attr_ex){ .send_cq = cq,
					     .recv_cq = cq,
					     .cap = { DEPTH, DEPTH, 1, 1 },
					     .qp_type = IBV_QPT_RC,
					     .comp_mask = IBV_QP_INIT_ATTR_PD,
					     .pd = pd };
}

static void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = peer->qp_num,
				    .min_rnr_timer = 20,
				    .timeout = 20,
				    .retry_cnt = 7,
				    .rnr_retry = 7,
				    .ah_attr.port_num = 1 };
	struct ibv_port_attr port;

	CHECK(ibv_query_port(pd->context, 1, &port) == 0);
	attr.ah_attr.dlid = port.lid;
	if (port.link_layer == IBV_LINK_LAYER_ETHERNET) {
		attr.ah_attr.is_global = 1;
		attr.ah_attr.grh = (struct ibv_global_route){ .sgid_index = 1, .hop_limit = 1 };
		CHECK(ibv_query_gid(pd->context, 1, 1, &attr.ah_attr.grh.dgid) == 0);
	}
	CHECK(ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	attr.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static void post(enum ibv_wr_opcode opcode, uint32_t bytes, uint32_t rkey, unsigned flags)
{
	static uint64_t count;
	struct ibv_sge sge = { (uintptr_t)mr->addr, bytes, mr->lkey };
	struct ibv_send_wr
		wr = { ++count, NULL, &sge, 1, opcode, flags, .wr.rdma = { sge.addr + BYTES, rkey } },
		*bad;

	CHECK(ibv_post_send(near, &wr, &bad) == 0);
}

static enum ibv_wc_status await(void)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		usleep(1000);
	return wc.status;
}

static void receive_one(void)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr + BYTES, BYTES, mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	CHECK(ibv_post_recv(far, &wr, &bad) == 0 && await() == IBV_WC_SUCCESS && await() == IBV_WC_SUCCESS);
}

static void late(long milliseconds)
{
	post(IBV_WR_SEND, 100, 0, IBV_SEND_SIGNALED);
	usleep(milliseconds * 1000);
	receive_one();
}

/* The receive is posted on SIGUSR1. */
static void stuck(__attribute__((unused)) long count)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	post(IBV_WR_SEND, 100, 0, IBV_SEND_SIGNALED);
	fputs("posted\n", stderr);
	CHECK(sigwaitinfo(&signals, NULL) == SIGUSR1);
	receive_one();
}

static void stuck_then_late(long count)
{
	stuck(count);
	for (long i = 0; i < count; i++)
		late(30);
}

/* No receive is ever posted. */
static void abandon(__attribute__((unused)) long count)
{
	post(IBV_WR_SEND, 100, 0, IBV_SEND_SIGNALED);
}

static void unanswered(long count)
{
	abandon(count);
	await();
}

/* A good write, a bad one, and one that is flushed. */
static void wrong_key(long signalled)
{
	post(IBV_WR_RDMA_WRITE, 64, mr->rkey, IBV_SEND_SIGNALED);
	CHECK(await() == IBV_WC_SUCCESS);
	post(IBV_WR_RDMA_WRITE, 3000, mr->rkey + 1000, signalled ? IBV_SEND_SIGNALED : 0);
	post(IBV_WR_RDMA_WRITE, 8, mr->rkey, IBV_SEND_SIGNALED);
	CHECK(await() == IBV_WC_REM_ACCESS_ERR);
	CHECK(await() == IBV_WC_WR_FLUSH_ERR);
}

static void take_queues(long types)
{
	struct mlx5dv_obj objects = { .qp = { near, &(struct mlx5dv_qp){ 0 } },
				      .cq = { cq, &(struct mlx5dv_cq){ 0 } } };

	objects.pd.in = pd;
	objects.pd.out = &(struct mlx5dv_pd){ 0 };
	CHECK(mlx5dv_init_obj(&objects, types) == 0);
}

static void own_qp(long count)
{
	struct ibv_qp_init_attr_ex init = qp_settings();

	near = mlx5dv_create_qp(pd->context, &init, &(struct mlx5dv_qp_init_attr){ 0 });
	far = ibv_create_qp_ex(pd->context, &init);
	CHECK(near && far);
	connect_to(near, far);
	connect_to(far, near);
	for (long i = 0; i < count; i++)
		late(0);
}

/* With a descriptor that is not open. */
static void dma_buf(__attribute__((unused)) long count)
{
	struct ibv_mr *(*reg)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int, int) =
		dlvsym(dlopen("libmlx5.so.1", RTLD_NOW), "mlx5dv_reg_dmabuf_mr", "MLX5_1.25");

	CHECK(reg && !reg(pd, 0, BYTES, 0, -1, IBV_ACCESS_LOCAL_WRITE, 0));
}

/* These two need direct.so, since no device here has either call. */
static void devx(long opcode)
{
	uint8_t command[16] = { opcode >> 8, opcode & 0xff }, answer[16];

	CHECK(mlx5dv_devx_obj_create(pd->context, command, sizeof command, answer, sizeof answer));
}

static void efa_queues(__attribute__((unused)) long count)
{
	int (*query)(struct ibv_qp *, void *, void *, uint32_t) = dlsym(RTLD_DEFAULT, "efadv_query_qp_wqs");

	CHECK(query && query(near, NULL, NULL, 0) == 0);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "late", late },
					     { "stuck", stuck },
					     { "stuck-then-late", stuck_then_late },
					     { "abandon", abandon },
					     { "unanswered", unanswered },
					     { "wrong-key", wrong_key },
					     { "take-queues", take_queues },
					     { "own-qp", own_qp },
					     { "dma-buf", dma_buf },
					     { "devx", devx },
					     { "efa-queues", efa_queues },
					     { 0 } };
	static char buffer[2 * BYTES];
	sigset_t signals;

	/* An emulated adapter's thread must not take the signal. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	alarm(PATIENCE_S);
	pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	mr = ibv_reg_mr(pd, buffer, sizeof buffer, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	cq = ibv_create_cq(pd->context, 4 * DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex init = qp_settings();

	near = ibv_create_qp_ex(pd->context, &init);
	far = ibv_create_qp_ex(pd->context, &init);
	CHECK(mr && near && far);
	connect_to(near, far);
	connect_to(far, near);
	return run_mode(modes, argc, argv);
}
