/* SPDX-License-Identifier: BSD-2-Clause */
/* A verbs program with a known behaviour, to be traced on the reference device. */
#include "check.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <sys/mman.h>

enum { DEPTH = 64, BYTES = 8192, UNLIKELY_ERRNO = 4321 };

static struct ibv_pd *pd;
static struct ibv_mr *mr;

/* A queue pair that is connected to itself. */
struct loop {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_sge sge;
	struct ibv_send_wr wr;
};

static void open_device(void)
{
	void *buffer = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	mr = ibv_reg_mr(pd, buffer, BYTES, IBV_ACCESS_LOCAL_WRITE);
	CHECK(mr);
}

static void connect_loop(struct loop *loop, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state, .dest_qp_num = loop->qp->qp_num };

	CHECK(ibv_modify_qp(loop->qp, &attr, IBV_QP_STATE | IBV_QP_DEST_QPN) == 0);
}

static void open_loop(struct loop *loop, struct ibv_cq *cq, bool builder)
{
	loop->cq = cq ?: ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex init = {
		.send_cq = loop->cq,
		.recv_cq = loop->cq,
		.cap = { DEPTH, DEPTH, 1, 1 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (builder ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ,
	};

	loop->qp = ibv_create_qp_ex(pd->context, &init);
	CHECK(loop->qp);
	connect_loop(loop, IBV_QPS_RTR);
	loop->sge = (struct ibv_sge){ (uintptr_t)mr->addr, 8, mr->lkey };
	loop->wr = (struct ibv_send_wr){ .sg_list = &loop->sge,
					 .num_sge = 1,
					 .opcode = IBV_WR_RDMA_WRITE,
					 .send_flags = IBV_SEND_SIGNALED,
					 .wr.rdma = { (uintptr_t)mr->addr + BYTES / 2, mr->rkey } };
}

static void close_loop(const struct loop *loop)
{
	CHECK(ibv_destroy_qp(loop->qp) == 0 && ibv_destroy_cq(loop->cq) == 0);
}

static int post(struct loop *loop)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(loop->qp, &loop->wr, &bad);
}

static struct ibv_wc await(const struct loop *loop)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(loop->cq, 1, &wc))
		;
	return wc;
}

/* Each write is followed by a poll that finds it and one that is empty. */
static void write_on(struct loop *loop, long count)
{
	for (long i = 0; i < count; i++) {
		errno = UNLIKELY_ERRNO;
		loop->wr.wr_id = ~(uint64_t)i;
		CHECK(post(loop) == 0 && await(loop).wr_id == ~(uint64_t)i);
		CHECK(ibv_poll_cq(loop->cq, 1, &(struct ibv_wc){ 0 }) == 0 && errno == UNLIKELY_ERRNO);
	}
}

static void writes(long count)
{
	struct loop loop;

	errno = UNLIKELY_ERRNO;
	open_loop(&loop, NULL, false);
	CHECK(errno == UNLIKELY_ERRNO);
	write_on(&loop, count);
	close_loop(&loop);
}

static void *write_in_thread(void *count)
{
	writes(*(long *)count);
	return NULL;
}

static void threads(long count)
{
	in_threads(THREADS, write_in_thread, &count);
}

static struct loop shared;

/* Threads post to one queue pair, and take whichever completion comes. The provider must lock. */
static void *share_in_thread(void *count)
{
	struct ibv_send_wr wr = shared.wr, *bad;

	for (long i = 0; i < *(long *)count; i++) {
		wr.wr_id = (uintptr_t)&wr + ((uint64_t)i << 48);
		CHECK(ibv_post_send(shared.qp, &wr, &bad) == 0);
		await(&shared);
	}
	return NULL;
}

static void sharing(long count)
{
	open_loop(&shared, NULL, false);
	in_threads(THREADS, share_in_thread, &count);
}

static void churn(long count)
{
	for (long i = 0; i < count; i++) {
		in_threads(1, write_in_thread, &(long){ 10 });
		in_child(writes, 10);
	}
	print_memory();
}

static void memory(long count)
{
	writes(count);
	print_memory();
}

static void forks(long count)
{
	writes(count);
	in_child(writes, count);
	writes(count);
}

static void killed(long count)
{
	writes(count);
	raise(SIGKILL);
}

/* Lists of four with one wr_id, of which only the last is signalled, four lists deep. */
static void lists(long count)
{
	struct ibv_sge sges[4];
	struct ibv_send_wr wrs[4], *bad;
	struct loop loop;

	open_loop(&loop, NULL, false);
	for (int i = 0; i < 4; i++) {
		sges[i] = loop.sge;
		sges[i].length = i < 3 ? 100 : 4096;
		wrs[i] = loop.wr;
		wrs[i].sg_list = &sges[i];
		wrs[i].opcode = i < 3 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
		wrs[i].send_flags = i < 3 ? 0 : IBV_SEND_SIGNALED;
		wrs[i].next = i < 3 ? &wrs[i + 1] : NULL;
	}
	for (long i = 0; i < count + 4; i++) {
		if (i >= 4)
			await(&loop);
		CHECK(i >= count || ibv_post_send(loop.qp, wrs, &bad) == 0);
	}
}

/* Leaves room for one request, posts a list of two, and goes on posting to the full queue. */
static void overfill(long count)
{
	struct ibv_send_wr *bad = NULL;
	struct loop loop;

	open_loop(&loop, NULL, false);
	for (int i = 0; i < DEPTH - 1; i++)
		CHECK(post(&loop) == 0);
	struct ibv_send_wr first = loop.wr;

	first.next = &loop.wr;
	CHECK(ibv_post_send(loop.qp, &first, &bad) == ENOMEM && bad == &loop.wr);
	for (long i = 1; i < count; i++)
		CHECK(post(&loop) == ENOMEM);
	for (int i = 0; i < DEPTH; i++)
		await(&loop);
	write_on(&loop, DEPTH);
}

static void send_built(const struct loop *loop, struct ibv_qp_ex *builder, long count)
{
	for (long i = 0; i < count; i++) {
		struct ibv_recv_wr receive = { .wr_id = 7 }, *bad;

		CHECK(ibv_post_recv(loop->qp, &receive, &bad) == 0);
		ibv_wr_start(builder);
		builder->wr_id = i;
		builder->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_send(builder);
		ibv_wr_set_sge(builder, mr->lkey, (uintptr_t)mr->addr, 300);
		CHECK(ibv_wr_complete(builder) == 0);
		uint64_t first = await(loop).wr_id;

		CHECK(first + await(loop).wr_id == (uint64_t)i + 7);
	}
}

static void builders(long count)
{
	struct loop loop;

	open_loop(&loop, NULL, true);
	send_built(&loop, ibv_qp_to_qp_ex(loop.qp), count);
}

static void cast(long count)
{
	struct loop loop;

	open_loop(&loop, NULL, true);
	send_built(&loop, (struct ibv_qp_ex *)loop.qp, count);
}

/* A write is never signalled, and a read always is. */
static void build(struct ibv_qp_ex *builder, enum ibv_wr_opcode opcode, bool with_data)
{
	bool reads = opcode == IBV_WR_RDMA_READ;

	builder->wr_id++;
	builder->comp_mask = 0; /* as some programs do */
	/* As ibv_ack_async_event() does. */
	CHECK(!pthread_mutex_lock(&builder->qp_base.mutex) && !pthread_mutex_unlock(&builder->qp_base.mutex));
	builder->wr_flags = reads ? IBV_SEND_SIGNALED : 0;
	(reads ? ibv_wr_rdma_read : ibv_wr_rdma_write)(builder, mr->rkey, (uintptr_t)mr->addr + BYTES / 2);
	if (with_data)
		ibv_wr_set_sge(builder, mr->lkey, (uintptr_t)mr->addr, reads ? 4096 : 100);
}

static int post_reads(struct ibv_qp_ex *builder, int reads)
{
	ibv_wr_start(builder);
	while (reads--)
		build(builder, IBV_WR_RDMA_READ, true);
	return ibv_wr_complete(builder);
}

/* Each round has two posts open at once, two that are aborted, an empty one, a full one and two that are
 * refused. */
static void tangled(long count)
{
	struct loop loops[2];
	struct ibv_qp_ex *builders[2];

	for (int i = 0; i < 2; i++) {
		open_loop(&loops[i], NULL, true);
		builders[i] = ibv_qp_to_qp_ex(loops[i].qp);
		connect_loop(&loops[i], IBV_QPS_RTS);
	}
	for (long round = 0; round < count; round++) {
		struct ibv_qp_ex *outer = builders[round % 2], *inner = builders[1 - round % 2];

		ibv_wr_start(outer);
		build(outer, IBV_WR_RDMA_READ, true);
		CHECK(post_reads(inner, 1) == 0);
		for (int i = 0; i < 70; i++)
			build(outer, IBV_WR_RDMA_WRITE, true);
		CHECK(ibv_wr_complete(outer) == 0);
		for (int reads = 1; reads <= 2; reads++) {
			ibv_wr_start(outer);
			for (int i = 0; i < reads; i++)
				build(outer, IBV_WR_RDMA_READ, false);
			ibv_wr_abort(outer);
		}
		CHECK(post_reads(outer, 0) == 0 && post_reads(outer, DEPTH - 1) == 0);
		CHECK(post_reads(outer, 1) == ENOMEM && post_reads(outer, 2) == ENOMEM);
		for (int i = 0; i <= DEPTH; i++)
			await(&loops[(round + (i == DEPTH)) % 2]);
	}
}

/* Both kinds of post, before and after a change of state. */
static void transition(long count)
{
	struct loop loop;

	open_loop(&loop, NULL, true);
	struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(loop.qp);

	for (int round = 0; round < 2; round++) {
		send_built(&loop, builder, count);
		write_on(&loop, count);
		connect_loop(&loop, IBV_QPS_RTS);
	}
}

static __typeof__(pd->context->ops.post_send) wrapped;

static int own_wrapper(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	return wrapped(qp, wr, bad);
}

/* The program has put a function of its own in front of the context's. */
static void wrapping(long count)
{
	wrapped = pd->context->ops.post_send;
	pd->context->ops.post_send = own_wrapper;
	writes(count);
}

static void extended(long count)
{
	struct ibv_cq_ex *cq = ibv_create_cq_ex(pd->context, &(struct ibv_cq_init_attr_ex){ .cqe = DEPTH });
	struct ibv_poll_cq_attr attr = { 0 };
	struct loop loop;

	open_loop(&loop, ibv_cq_ex_to_cq(cq), false);
	for (long i = 0; i < count; i++) {
		CHECK(ibv_start_poll(cq, &attr) == ENOENT && post(&loop) == 0 && post(&loop) == 0);
		CHECK(ibv_start_poll(cq, &attr) == 0 && ibv_next_poll(cq) == 0 &&
		      ibv_next_poll(cq) == ENOENT);
		ibv_end_poll(cq);
	}
}

static void reregister(long count)
{
	for (long i = 0; i < count; i++)
		CHECK(ibv_dereg_mr(ibv_reg_mr(pd, mr->addr, BYTES, (int)i & IBV_ACCESS_LOCAL_WRITE)) == 0);
}

static void register_apart(long count)
{
	for (long i = 0; i < count; i++)
		CHECK(ibv_dereg_mr(ibv_reg_mr(pd, (char *)mr->addr + i, 64, 0)) == 0);
}

static void refusals(long count)
{
	for (long i = 0; i < count; i++) {
		CHECK(!ibv_create_comp_channel(pd->context) && errno == EOPNOTSUPP);
		CHECK(ibv_get_async_event(pd->context, &(struct ibv_async_event){ 0 }) && errno == EAGAIN);
		CHECK(ibv_query_port(pd->context, 1, &(struct ibv_port_attr){ 0 }) == 0);
	}
}

/* They are all open at once, and each makes one write. */
static void many(long count)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0);
	struct loop loop;

	for (long i = 0; i < count; i++) {
		open_loop(&loop, cq, false);
		write_on(&loop, 1);
	}
	print_memory();
}

static void one_by_one(long count)
{
	for (long i = 0; i < count; i++)
		writes(1);
	print_memory();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "writes", writes },
		{ "threads", threads },
		{ "sharing", sharing },
		{ "churn", churn },
		{ "memory", memory },
		{ "forks", forks },
		{ "killed", killed },
		{ "lists", lists },
		{ "overfill", overfill },
		{ "builders", builders },
		{ "tangled", tangled },
		{ "transition", transition },
		{ "wrapping", wrapping },
		{ "extended", extended },
		{ "reregister", reregister },
		{ "register-apart", register_apart },
		{ "refusals", refusals },
		{ "many", many },
		{ "one-by-one", one_by_one },
		{ "cast", cast },
		{ 0 },
	};

	open_device();
	return run_mode(modes, argc, argv);
}
