/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hooks for ibv_wr_*. All from ibv_wr_start() to ibv_wr_complete() is one post. A request's
 * builder gives its operation and flags, and a setter after it gives its size.
 */
#include "trace/objects.h"

enum { BATCH_MESSAGES = 64 };

/* The post that this thread is timing. Its messages wait here until it is known that they left. */
static THREAD_LOCAL struct {
	const struct ibv_qp_ex *qp;
	uint64_t began;
	unsigned count;
	struct {
		uint32_t opcode, bytes;
	} messages[BATCH_MESSAGES];
} timed;

static ALWAYS_INLINE struct pair *pair_of(const struct ibv_qp_ex *qp)
{
	return registry_get(&pairs, KEY(qp));
}

static ALWAYS_INLINE void count_messages(struct trace_counts *counts)
{
	for (unsigned i = 0; i < timed.count; i++)
		message_count(counts, timed.messages[i].opcode, timed.messages[i].bytes, 1);
}

/* A post is counted when it is complete, so this only looks ahead at whether it will be due. */
static ALWAYS_INLINE void start_with(struct ibv_qp_ex *qp, const struct trace_counts *counts)
{
	if (counts && counts->calls[DATA_WR_COMPLETE].left <= 0 && !timed.qp) {
		timed.qp = qp;
		timed.count = 0;
		timed.began = now_ticks();
	}
	pair_of(qp)->real.wr_start(qp);
}

static __attribute__((noinline)) void start_slowly(struct ibv_qp_ex *qp)
{
	start_with(qp, thread_counts());
}

static void wr_start(struct ibv_qp_ex *qp)
{
	if (unlikely(!thread.counts || thread.counts->calls[DATA_WR_COMPLETE].left <= 0))
		start_slowly(qp);
	else
		pair_of(qp)->real.wr_start(qp);
}

static COLD int refused(struct pair *pair, uint64_t signalled, int rc)
{
	flight_withdraw(&pair->send, signalled);
	return post_failed(DATA_WR_COMPLETE, rc);
}

static __attribute__((noinline)) int complete_timed(struct ibv_qp_ex *qp, struct pair *pair,
						    uint64_t signalled)
{
	struct trace_counts *counts = thread.own;

	timed.qp = NULL;
	thread.counts = NULL;
	int rc = pair->real.wr_complete(qp);

	data_end(counts, DATA_WR_COMPLETE, timed.began, rc);
	if (unlikely(rc))
		return refused(pair, signalled, rc);
	count_messages(counts);
	return 0;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	struct pair *pair = pair_of(qp);
	uint64_t signalled = pair->built;

	pair->built = 0;
	if (likely(thread.counts) && data_due(thread.counts, DATA_WR_COMPLETE) && timed.qp == qp)
		return complete_timed(qp, pair, signalled);
	int rc = pair->real.wr_complete(qp);

	return unlikely(rc) ? refused(pair, signalled, rc) : rc;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	struct pair *pair = pair_of(qp);

	flight_withdraw(&pair->send, pair->built);
	pair->built = 0;
	if (timed.qp == qp)
		timed.qp = NULL;
	pair->real.wr_abort(qp);
}

static ALWAYS_INLINE struct pair *request(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
	struct pair *pair = pair_of(qp);
	bool signalled = pair_signals(pair, qp->wr_flags);

	if (signalled)
		pair->built++;
	if (timed.qp != qp) {
		if (signalled)
			flight_expect(&pair->send, 1);
		return pair;
	}
	if (signalled)
		flight_note(&pair->send, flight_expect(&pair->send, 1), qp->wr_id, timed.began);
	if (unlikely(timed.count == BATCH_MESSAGES)) {
		count_messages(thread.own);
		timed.count = 0;
	}
	timed.messages[timed.count].opcode = opcode;
	timed.messages[timed.count++].bytes = 0;
	return pair;
}

static ALWAYS_INLINE struct pair *sized(struct ibv_qp_ex *qp, size_t bytes)
{
	if (timed.qp == qp && timed.count)
		timed.messages[timed.count - 1].bytes = (uint32_t)bytes;
	return pair_of(qp);
}

static void wr_send(struct ibv_qp_ex *qp)
{
	request(qp, IBV_WR_SEND)->real.wr_send(qp);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 immediate)
{
	request(qp, IBV_WR_SEND_WITH_IMM)->real.wr_send_imm(qp, immediate);
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t key)
{
	request(qp, IBV_WR_SEND_WITH_INV)->real.wr_send_inv(qp, key);
}

static void wr_send_tso(struct ibv_qp_ex *qp, void *header, uint16_t header_bytes, uint16_t segment_bytes)
{
	request(qp, IBV_WR_TSO)->real.wr_send_tso(qp, header, header_bytes, segment_bytes);
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
	request(qp, IBV_WR_RDMA_READ)->real.wr_rdma_read(qp, key, address);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address)
{
	request(qp, IBV_WR_RDMA_WRITE)->real.wr_rdma_write(qp, key, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, __be32 immediate)
{
	request(qp, IBV_WR_RDMA_WRITE_WITH_IMM)->real.wr_rdma_write_imm(qp, key, address, immediate);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t old,
			      uint64_t new)
{
	request(qp, IBV_WR_ATOMIC_CMP_AND_SWP)->real.wr_atomic_cmp_swp(qp, key, address, old, new);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint64_t addend)
{
	request(qp, IBV_WR_ATOMIC_FETCH_AND_ADD)->real.wr_atomic_fetch_add(qp, key, address, addend);
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *window, uint32_t key,
		       const struct ibv_mw_bind_info *info)
{
	request(qp, IBV_WR_BIND_MW)->real.wr_bind_mw(qp, window, key, info);
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t key)
{
	request(qp, IBV_WR_LOCAL_INV)->real.wr_local_inv(qp, key);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t bytes)
{
	sized(qp, bytes)->real.wr_set_sge(qp, key, address, bytes);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *address, size_t bytes)
{
	sized(qp, bytes)->real.wr_set_inline_data(qp, address, bytes);
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	size_t bytes = 0;

	for (size_t i = 0; timed.qp == qp && i < count; i++)
		bytes += list[i].length;
	sized(qp, bytes)->real.wr_set_sge_list(qp, count, list);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *list)
{
	size_t bytes = 0;

	for (size_t i = 0; timed.qp == qp && i < count; i++)
		bytes += list[i].length;
	sized(qp, bytes)->real.wr_set_inline_data_list(qp, count, list);
}

#define HOOK_BUILDER(name) HOOK(qp, real, before, name, name)

#ifdef HAVE_ATOMIC_WRITE
static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, const void *word)
{
	request(qp, IBV_WR_ATOMIC_WRITE);
	sized(qp, sizeof(uint64_t))->real.wr_atomic_write(qp, key, address, word);
}

#define HOOK_ATOMIC_WRITE() HOOK_BUILDER(wr_atomic_write)
#else
#define HOOK_ATOMIC_WRITE() ((void)0)
#endif

void hook_builders(struct ibv_qp_ex *qp, struct ibv_qp_ex *real, const struct ibv_qp_ex *before)
{
	HOOK_BUILDER(wr_start);
	HOOK_BUILDER(wr_complete);
	HOOK_BUILDER(wr_abort);
	HOOK_BUILDER(wr_send);
	HOOK_BUILDER(wr_send_imm);
	HOOK_BUILDER(wr_send_inv);
	HOOK_BUILDER(wr_send_tso);
	HOOK_BUILDER(wr_rdma_read);
	HOOK_BUILDER(wr_rdma_write);
	HOOK_BUILDER(wr_rdma_write_imm);
	HOOK_BUILDER(wr_atomic_cmp_swp);
	HOOK_BUILDER(wr_atomic_fetch_add);
	HOOK_BUILDER(wr_bind_mw);
	HOOK_BUILDER(wr_local_inv);
	HOOK_BUILDER(wr_set_sge);
	HOOK_BUILDER(wr_set_sge_list);
	HOOK_BUILDER(wr_set_inline_data);
	HOOK_BUILDER(wr_set_inline_data_list);
	HOOK_ATOMIC_WRITE();
}
