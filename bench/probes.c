/* SPDX-License-Identifier: BSD-2-Clause */
/* probes WHAT COUNT: repeats one thing in the function counted(), whose instructions callgrind counts. */
#include <infiniband/verbs.h>
#include <rdmameter.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { BATCH = 64 };

static volatile int work;
static struct ibv_qp *qp;
static struct ibv_qp_ex *builder;
static struct ibv_sge sge;
static struct ibv_send_wr request;

static void bare(void)
{
	work++;
}

static void site(void)
{
	RDMM_TIME("work", work++);
}

static void line(void)
{
	RDMM_LOG("off", "%d", work);
	work++;
}

static void post(void)
{
	struct ibv_send_wr *bad;

	work = ibv_post_send(qp, &request, &bad);
}

static void build(void)
{
	ibv_wr_start(builder);
	builder->wr_flags = request.send_flags;
	ibv_wr_rdma_write(builder, request.wr.rdma.rkey, request.wr.rdma.remote_addr);
	ibv_wr_set_sge(builder, sge.lkey, sge.addr, sge.length);
	work = ibv_wr_complete(builder);
}

static void build_unsignalled(void)
{
	static unsigned made;

	request.send_flags = ++made % BATCH ? 0 : IBV_SEND_SIGNALED;
	build();
}

/* The send asks for no completion, so the poll finds the receive's. */
static void receive(void)
{
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;
	static unsigned made;

	ibv_post_recv(qp, &wr, &bad);
	request.opcode = IBV_WR_SEND;
	request.send_flags = ++made % BATCH ? 0 : IBV_SEND_SIGNALED;
	post();
}

static void poll_one(void)
{
	struct ibv_wc wc;

	work = ibv_poll_cq(qp->send_cq, 1, &wc);
}

static void open_queue(void)
{
	void *buffer = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_pd *pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, 4096, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_cq *cq = ibv_create_cq(pd->context, 2 * BATCH, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex init = { .send_cq = cq,
					    .recv_cq = cq,
					    .cap = { BATCH, BATCH, 1, 1 },
					    .qp_type = IBV_QPT_RC,
					    .comp_mask =
						    IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					    .pd = pd,
					    .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE };

	qp = ibv_create_qp_ex(pd->context, &init);
	ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR, .dest_qp_num = qp->qp_num },
		      IBV_QP_STATE | IBV_QP_DEST_QPN);
	builder = ibv_qp_to_qp_ex(qp);
	sge = (struct ibv_sge){ (uintptr_t)buffer, 8, mr->lkey };
	request = (struct ibv_send_wr){ .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { (uintptr_t)buffer + 64, mr->rkey } };
}

static void repeat(void (*step)(void))
{
	for (int i = 0; step && i < BATCH; i++)
		step();
}

static __attribute__((noinline)) void counted(void (*step)(void))
{
	repeat(step);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*before)(void), (*step)(void), (*after)(void);
	} cases[] = { { "bare", NULL, bare },
		      { "site", NULL, site },
		      { "log", NULL, line },
		      { "post", NULL, post, poll_one },
		      { "wr", NULL, build, poll_one },
		      { "poll", post, poll_one },
		      { "empty", NULL, poll_one },
		      { "unsignalled", NULL, build_unsignalled, poll_one },
		      { "receive", receive, poll_one, poll_one } };

	open_queue();
	for (size_t i = 0; argc == 3 && i < sizeof cases / sizeof *cases; i++) {
		for (long left = strtol(argv[2], NULL, 10); !strcmp(argv[1], cases[i].name) && left > 0;
		     left -= BATCH) {
			repeat(cases[i].before);
			counted(cases[i].step);
			repeat(cases[i].after);
		}
	}
	return 0;
}
