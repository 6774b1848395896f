/*
 * The least a verbs program can do, and so the limit for any benchmark on the reference device.
 *
 *   cc -O2 floor.c -libverbs -o floor
 *   refdev ./floor rate                            8-byte writes, one a post, every 100th signalled
 *   REFDEV_WR=1 refdev ./floor rate-wr             the same, posted through ibv_wr_*
 *   REFDEV_LATENCY_NS=1000 refdev ./floor latency  8-byte reads one at a time, no time stamps between
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WRITES = 20000000, SIGNAL_EVERY = 100, BATCHES = 1001, BATCH = 50 };

static double now_us(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC_RAW, &t);
	return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static void post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;
	if (ibv_post_send(qp, wr, &bad))
		exit(1);
}

static void post_and_wait(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_wc wc;
	post(qp, wr);
	while (ibv_poll_cq(qp->send_cq, 1, &wc) == 0)
		;
}

static inline void build(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	ibv_wr_start(qp);
	ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	if (ibv_wr_complete(qp))
		exit(1);
}

static void build_all(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	struct ibv_wc wc;
	for (long done = 0; done < WRITES; done += SIGNAL_EVERY) {
		qp->wr_flags = 0;
		for (int i = 1; i < SIGNAL_EVERY; i++)
			build(qp, wr);
		qp->wr_flags = IBV_SEND_SIGNALED;
		build(qp, wr);
		while (ibv_poll_cq(qp->qp_base.send_cq, 1, &wc) == 0)
			;
	}
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	char *buffer = aligned_alloc(4096, 8192);
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, 8192, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	struct ibv_cq *cq = ibv_create_cq(context, 128, NULL, NULL, 0);
	int builder = argc > 1 && strcmp(argv[1], "rate-wr") == 0;
	struct ibv_qp *qp = ibv_create_qp_ex(
		context,
		&(struct ibv_qp_init_attr_ex){ .send_cq = cq,
					       .recv_cq = cq,
					       .qp_type = IBV_QPT_RC,
					       .pd = pd,
					       .comp_mask = IBV_QP_INIT_ATTR_PD |
							    (builder ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
					       .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE });
	if (!qp) {
		perror("floor: queue pair");
		return 1;
	}
	struct ibv_sge sge = { (uintptr_t)buffer, 8, mr->lkey };
	struct ibv_send_wr quiet = { .sg_list = &sge,
				     .num_sge = 1,
				     .opcode = IBV_WR_RDMA_WRITE,
				     .wr.rdma = { (uintptr_t)buffer + 4096 + 64, mr->rkey } },
			   signalled = quiet;
	signalled.send_flags = IBV_SEND_SIGNALED;

	if (argc > 1 && strcmp(argv[1], "latency") == 0) {
		static double means[BATCHES];
		signalled.opcode = IBV_WR_RDMA_READ;
		for (int batch = 0; batch < BATCHES; batch++) {
			double start = now_us();
			for (int i = 0; i < BATCH; i++)
				post_and_wait(qp, &signalled);
			means[batch] = (now_us() - start) / BATCH;
		}
		qsort(means, BATCHES, sizeof *means, ascending);
		printf("%.4f us\n", means[BATCHES / 2]);
		return 0;
	}
	double start = now_us();
	if (builder)
		build_all(ibv_qp_to_qp_ex(qp), &quiet);
	for (long done = 0; !builder && done < WRITES; done += SIGNAL_EVERY) {
		for (int i = 1; i < SIGNAL_EVERY; i++)
			post(qp, &quiet);
		post_and_wait(qp, &signalled);
	}
	printf("%.2f Mpps\n", WRITES / (now_us() - start));
}
