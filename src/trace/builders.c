/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hooks for ibv_wr_*. All from ibv_wr_start() to ibv_wr_complete() is one post. A request's
 * builder gives its operation and flags, and a setter after it gives its size.
 *
 * Each hook has three forms. NAME_any is right for every post. NAME_plain is hooked where tracer.plain
 * holds, and has a fast path for a timed post of one request; NAME_sampled is hooked elsewhere, and has
 * one for a post that is not timed. They leave all else to NAME_any.
 */
#include "trace/builders.h"

#define NOINLINE __attribute__((noinline))

enum { BATCH_MESSAGES = 64 };

/* The requests of the timed post before its latest. They wait here until it is known that they left. */
static THREAD_LOCAL struct {
	uint64_t signalled;
	unsigned count;
	struct traced_wr messages[BATCH_MESSAGES];
} earlier;

static ALWAYS_INLINE struct traced_qp *traced_qp_of(const struct ibv_qp_ex *qp)
{
	return registry_get(&traced_qps, KEY(qp));
}

static void count_earlier(void)
{
	for (unsigned i = 0; i < earlier.count; i++)
		message_count(thread.own, earlier.messages[i].opcode, earlier.messages[i].bytes, 1);
	earlier.count = 0;
}

static ALWAYS_INLINE void timed_begin(const struct ibv_qp_ex *qp, struct traced_qp *tqp, const bool plain)
{
	thread.timed.tqp = tqp;
	thread.timed.empty = qp;
	thread.timed.began = plain ? now_cycles() : now_ticks();
}

/* Returns how many of its requests were signalled. */
static uint64_t timed_forget(void)
{
	uint64_t signalled = thread.timed.empty ? 0 : earlier.signalled + thread.timed.latest.signalled;

	earlier.signalled = earlier.count = 0;
	thread.timed.empty = thread.timed.single = NULL;
	thread.timed.tqp = NULL;
	return signalled;
}

static ALWAYS_INLINE uint64_t untimed_forget(struct traced_qp *tqp)
{
	uint64_t signalled = tqp->built;

	tqp->built = 0;
	return signalled;
}

/* ibv_wr_start() counts the post. A thread times one at a time, though it may have several open. */

static NOINLINE void start_counted(struct ibv_qp_ex *qp, bool due)
{
	struct traced_qp *tqp = traced_qp_of(qp);

	thread.untimed.qp = NULL;
	if (due && !thread.timed.tqp)
		timed_begin(qp, tqp, false);
	tqp->real.wr_start(qp);
}

static NOINLINE void wr_start_any(struct ibv_qp_ex *qp)
{
	struct trace_counts *counts = thread_counts();

	start_counted(qp, counts && data_due(counts, DATA_WR_COMPLETE));
}

static void wr_start_plain(struct ibv_qp_ex *qp)
{
	if (unlikely(!thread.counts || thread.timed.tqp)) {
		wr_start_any(qp);
		return;
	}
	data_due(thread.counts, DATA_WR_COMPLETE);
	struct traced_qp *tqp = traced_qp_of(qp);

	timed_begin(qp, tqp, true);
	tqp->real.wr_start(qp);
}

static void wr_start_sampled(struct ibv_qp_ex *qp)
{
	if (unlikely(!thread.counts)) {
		wr_start_any(qp);
	} else if (unlikely(data_due(thread.counts, DATA_WR_COMPLETE))) {
		start_counted(qp, true);
	} else {
		struct traced_qp *tqp = traced_qp_of(qp);

		thread.untimed.qp = qp;
		thread.untimed.tqp = tqp;
		tqp->real.wr_start(qp);
	}
}

/* ibv_wr_complete() and ibv_wr_abort() */

static COLD int refused(struct traced_qp *tqp, uint64_t signalled, int rc)
{
	inflight_cancel(&tqp->send, signalled);
	return post_failed(DATA_WR_COMPLETE, rc);
}

static int timed_end(int rc)
{
	struct traced_qp *tqp = thread.timed.tqp;

	data_end(thread.own, DATA_WR_COMPLETE, thread.timed.began, rc);
	if (!rc && !thread.timed.empty) {
		count_earlier();
		message_count(thread.own, thread.timed.latest.opcode, thread.timed.latest.bytes, 1);
	}
	uint64_t signalled = timed_forget();

	return unlikely(rc) ? refused(tqp, signalled, rc) : 0;
}

static NOINLINE int wr_complete_any(struct ibv_qp_ex *qp)
{
	struct traced_qp *tqp = traced_qp_of(qp);

	if (tqp == thread.timed.tqp) {
		thread.counts = NULL;
		return timed_end(tqp->real.wr_complete(qp));
	}
	uint64_t signalled = untimed_forget(tqp);
	int rc = tqp->real.wr_complete(qp);

	return unlikely(rc) ? refused(tqp, signalled, rc) : 0;
}

static int wr_complete_plain(struct ibv_qp_ex *qp)
{
	if (unlikely(qp != thread.timed.single))
		return wr_complete_any(qp);
	thread.counts = NULL;
	int rc = thread.timed.tqp->real.wr_complete(qp);

	if (unlikely(rc))
		return timed_end(rc);
	uint64_t ended = now_cycles();

	thread.timed.single = NULL;
	thread.timed.tqp = NULL;
	message_count(thread.own, thread.timed.latest.opcode, thread.timed.latest.bytes, 1);
	data_end_plain(DATA_WR_COMPLETE, ended - thread.timed.began);
	return 0;
}

static COLD int untimed_refused(int rc)
{
	return refused(thread.untimed.tqp, thread.untimed.signalled, rc);
}

static int wr_complete_sampled(struct ibv_qp_ex *qp)
{
	if (unlikely(qp != thread.untimed.qp))
		return wr_complete_any(qp);
	struct traced_qp *tqp = thread.untimed.tqp;

	thread.untimed.signalled = untimed_forget(tqp);
	int rc = tqp->real.wr_complete(qp);

	return unlikely(rc) ? untimed_refused(rc) : rc;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	struct traced_qp *tqp = traced_qp_of(qp);

	inflight_cancel(&tqp->send, tqp == thread.timed.tqp ? timed_forget() : untimed_forget(tqp));
	/* It was no post after all. */
	if (thread.counts)
		thread.counts->calls[DATA_WR_COMPLETE].left++;
	tqp->real.wr_abort(qp);
}

/* The builders and setters. Each of these returns the record of @qp. */

static ALWAYS_INLINE struct traced_qp *request_untimed(const struct ibv_qp_ex *qp, struct traced_qp *tqp)
{
	if (qp_signals(tqp, qp->wr_flags)) {
		tqp->built++;
		inflight_expect(&tqp->send, 1);
	}
	return tqp;
}

static ALWAYS_INLINE struct traced_qp *request_timed(const struct ibv_qp_ex *qp, struct traced_wr message)
{
	struct traced_qp *tqp = thread.timed.tqp;

	thread.timed.empty = NULL;
	if (qp_signals(tqp, qp->wr_flags)) {
		message.signalled = true;
		thread.timed.latest = message;
		inflight_stamp(&tqp->send, inflight_expect(&tqp->send, 1), qp->wr_id, thread.timed.began);
	} else {
		thread.timed.latest = message;
	}
	return tqp;
}

static ALWAYS_INLINE struct traced_qp *request_first(const struct ibv_qp_ex *qp, struct traced_wr message)
{
	thread.timed.single = qp;
	return request_timed(qp, message);
}

static ALWAYS_INLINE struct traced_qp *request_any(const struct ibv_qp_ex *qp, struct traced_wr message)
{
	struct traced_qp *tqp = traced_qp_of(qp);

	if (tqp != thread.timed.tqp)
		return request_untimed(qp, tqp);
	if (thread.timed.empty)
		return request_first(qp, message);
	if (unlikely(earlier.count == BATCH_MESSAGES))
		count_earlier();
	earlier.messages[earlier.count++] = thread.timed.latest;
	earlier.signalled += thread.timed.latest.signalled;
	thread.timed.single = NULL;
	return request_timed(qp, message);
}

static ALWAYS_INLINE struct traced_qp *size_timed(size_t bytes)
{
	thread.timed.latest.bytes = (uint32_t)bytes;
	return thread.timed.tqp;
}

static ALWAYS_INLINE struct traced_qp *size_any(const struct ibv_qp_ex *qp, size_t bytes)
{
	struct traced_qp *tqp = traced_qp_of(qp);

	return tqp == thread.timed.tqp ? size_timed(bytes) : tqp;
}

/* Defines NAME_FORM, which takes @record for the queue pair's if that is @expected. */
#define FAST_PATH(name, form, expected, record, arguments, ...)                                              \
	static void name##_##form(__VA_ARGS__)                                                               \
	{                                                                                                    \
		if (likely(qp == (expected)))                                                                \
			(record)->real.name arguments;                                                       \
		else                                                                                         \
			name##_any arguments;                                                                \
	}

#define SLOW_PATH(name, record, arguments, ...)                                                              \
	static NOINLINE void name##_any(__VA_ARGS__)                                                         \
	{                                                                                                    \
		(record)->real.name arguments;                                                               \
	}

#define BUILDER_OF(name, message, ...)                                                                       \
	SLOW_PATH(name, request_any(qp, message), __VA_ARGS__)                                               \
	FAST_PATH(name, plain, thread.timed.empty, request_first(qp, message), __VA_ARGS__)                  \
	FAST_PATH(name, sampled, thread.untimed.qp, request_untimed(qp, thread.untimed.tqp), __VA_ARGS__)

#define BUILDER(name, operation, ...)                                                                        \
	BUILDER_OF(name, ((struct traced_wr){ .opcode = (operation) }), __VA_ARGS__)

#define SETTER(name, bytes, ...)                                                                             \
	SLOW_PATH(name, size_any(qp, bytes), __VA_ARGS__)                                                    \
	FAST_PATH(name, plain, thread.timed.single, size_timed(bytes), __VA_ARGS__)                          \
	FAST_PATH(name, sampled, thread.untimed.qp, thread.untimed.tqp, __VA_ARGS__)

#define TOTAL_LENGTH(list, count)                                                                            \
	__extension__({                                                                                      \
		size_t total = 0;                                                                            \
		for (size_t i = 0; i < (count); i++)                                                         \
			total += (list)[i].length;                                                           \
		total;                                                                                       \
	})

/* clang-format off */
#define QP struct ibv_qp_ex *qp
#define REMOTE uint32_t key, uint64_t address

/* Each one's name, opcode, arguments and parameters. */
#define BUILDERS(X) \
	X(wr_send, IBV_WR_SEND, (qp), QP) \
	X(wr_send_imm, IBV_WR_SEND_WITH_IMM, (qp, immediate), QP, __be32 immediate) \
	X(wr_send_inv, IBV_WR_SEND_WITH_INV, (qp, key), QP, uint32_t key) \
	X(wr_send_tso, IBV_WR_TSO, (qp, header, bytes, segment), QP, void *header, uint16_t bytes, \
	  uint16_t segment) \
	X(wr_rdma_read, IBV_WR_RDMA_READ, (qp, key, address), QP, REMOTE) \
	X(wr_rdma_write, IBV_WR_RDMA_WRITE, (qp, key, address), QP, REMOTE) \
	X(wr_rdma_write_imm, IBV_WR_RDMA_WRITE_WITH_IMM, (qp, key, address, immediate), QP, REMOTE, \
	  __be32 immediate) \
	X(wr_atomic_cmp_swp, IBV_WR_ATOMIC_CMP_AND_SWP, (qp, key, address, old, new), QP, REMOTE, \
	  uint64_t old, uint64_t new) \
	X(wr_atomic_fetch_add, IBV_WR_ATOMIC_FETCH_AND_ADD, (qp, key, address, addend), QP, REMOTE, \
	  uint64_t addend) \
	X(wr_bind_mw, IBV_WR_BIND_MW, (qp, window, key, info), QP, struct ibv_mw *window, uint32_t key, \
	  const struct ibv_mw_bind_info *info) \
	X(wr_local_inv, IBV_WR_LOCAL_INV, (qp, key), QP, uint32_t key)

/* The same, with the size that it sets. */
#define SETTERS(X) \
	X(wr_set_sge, bytes, (qp, key, address, bytes), QP, uint32_t key, uint64_t address, \
	  uint32_t bytes) \
	X(wr_set_inline_data, bytes, (qp, address, bytes), QP, void *address, size_t bytes) \
	X(wr_set_sge_list, TOTAL_LENGTH(list, count), (qp, count, list), QP, size_t count, \
	  const struct ibv_sge *list) \
	X(wr_set_inline_data_list, TOTAL_LENGTH(list, count), (qp, count, list), QP, size_t count, \
	  const struct ibv_data_buf *list)

BUILDERS(BUILDER)
SETTERS(SETTER)
#ifdef HAVE_ATOMIC_WRITE
BUILDER_OF(wr_atomic_write, ((struct traced_wr){ .opcode = IBV_WR_ATOMIC_WRITE, .bytes = sizeof(uint64_t) }),
	   (qp, key, address, word), QP, REMOTE, const void *word)
#endif
/* clang-format on */

#define HOOK_BUILDER(name, ...) HOOK(qp, real, before, name, tracer.plain ? name##_plain : name##_sampled);

void hook_builders(struct ibv_qp_ex *qp, struct ibv_qp_ex *real, const struct ibv_qp_ex *before)
{
	HOOK(qp, real, before, wr_abort, wr_abort);
	HOOK_BUILDER(wr_start)
	HOOK_BUILDER(wr_complete)
	BUILDERS(HOOK_BUILDER)
	SETTERS(HOOK_BUILDER)
#ifdef HAVE_ATOMIC_WRITE
	HOOK_BUILDER(wr_atomic_write)
#endif
}
