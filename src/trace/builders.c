/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The hooks for ibv_wr_*. All from ibv_wr_start() to ibv_wr_complete() is one post. A request's
 * builder gives its operation and flags, and a setter after it gives its size. They add to the QP's
 * struct built_post, and ibv_wr_complete() moves that to its figures.
 */
#include "trace/builders.h"

#define NOINLINE __attribute__((noinline))

enum { BATCH_MESSAGES = 64 };

/* The requests of a timed post before its latest. They wait here until it is known that they left. */
static THREAD_LOCAL struct {
	const struct traced_qp *tqp;
	unsigned count;
	struct {
		uint32_t opcode, bytes;
	} messages[BATCH_MESSAGES];
} earlier;

/*
 * Four hooks run for each post, and a look-up in each would cost more than all the counting. So the
 * address of the QP's record is kept in the QP: in the link of its mutex. glibc uses that only if a
 * mutex is robust, and libibverbs initialises this one, with no attributes, before we see the QP.
 * ibv_qp_ex.comp_mask will not do, since programs clear it along with wr_flags.
 *
 * On 32-bit machines the link shares its word with the counts of lock elision, so there we look up.
 */
#if defined(__GLIBC__) && __WORDSIZE == 64
static void link_record(struct ibv_qp_ex *qp, struct traced_qp *tqp)
{
	qp->qp_base.mutex.__data.__list.__next = (void *)tqp;
}

static ALWAYS_INLINE struct traced_qp *traced_qp_of(const struct ibv_qp_ex *qp)
{
	return (struct traced_qp *)qp->qp_base.mutex.__data.__list.__next;
}
#else
#define link_record(qp, tqp) ((void)0)

static ALWAYS_INLINE struct traced_qp *traced_qp_of(const struct ibv_qp_ex *qp)
{
	return registry_get(&traced_qps, KEY(qp));
}
#endif

/* ibv_wr_start() counts the post. The QP is ours only once the provider's has returned. */

static NOINLINE void start_due(struct ibv_qp_ex *qp)
{
	struct traced_qp *tqp = traced_qp_of(qp);
	uint64_t began = data_claim(DATA_WR_COMPLETE) ? now_ticks() : 0;

	tqp->real.wr_start(qp);
	tqp->built.began = began;
}

static NOINLINE void wr_start(struct ibv_qp_ex *qp)
{
	if (unlikely(data_seems_due(DATA_WR_COMPLETE)))
		start_due(qp);
	else
		traced_qp_of(qp)->real.wr_start(qp);
}

/* Every post is timed, so the thread can hold the time, and this need not wait for the provider. */
static void wr_start_plain(struct ibv_qp_ex *qp)
{
	if (unlikely(thread.building.tqp)) {
		wr_start(qp);
		return;
	}
	struct traced_qp *tqp = traced_qp_of(qp);

	data_due(thread.own, DATA_WR_COMPLETE);
	thread.building.tqp = tqp;
	thread.building.began = now_cycles();
	tqp->real.wr_start(qp);
}

/* Moves that time to the QP, where all but the fast path look for it. Returns whether the post is timed. */
static bool is_timed(struct traced_qp *tqp)
{
	if (thread.building.tqp == tqp) {
		tqp->built.began = thread.building.began;
		thread.building.tqp = NULL;
	}
	return tqp->built.began;
}

/* The requests of a timed post */

static ALWAYS_INLINE void count_earlier(void)
{
	for (unsigned i = 0; i < earlier.count; i++)
		message_count(thread.own, earlier.messages[i].opcode, earlier.messages[i].bytes, 1);
	earlier.count = 0;
}

/* Its size is known once the next request begins, or the post ends. */
static ALWAYS_INLINE void close_request(struct traced_qp *tqp)
{
	struct built_post *built = &tqp->built;
	uint64_t word = __atomic_load_n(&tqp->send.stats->posted, __ATOMIC_RELAXED) + built->earlier_requests;
	uint32_t bytes = (uint32_t)(built->bytes - built->earlier_bytes);

	send_stamp(tqp, word, built->requests - built->earlier_requests,
		   (struct post_stamp){ 0, built->wr_id, built->began, bytes, built->opcode });
	built->earlier_requests = built->requests;
	built->earlier_bytes = built->bytes;
	if (earlier.count == BATCH_MESSAGES || earlier.tqp != tqp)
		count_earlier();
	earlier.tqp = tqp;
	earlier.messages[earlier.count].opcode = built->opcode;
	earlier.messages[earlier.count++].bytes = bytes;
}

/* ibv_wr_complete() and ibv_wr_abort() */

/* Counts the open post on its QP. Once the provider has it, another thread may open the next. */
static ALWAYS_INLINE uint64_t commit(struct traced_qp *tqp)
{
	uint64_t requests = tqp->built.requests, bytes = tqp->built.bytes;

	thread.posting.requests = requests;
	thread.posting.bytes = bytes;
	tqp->built.requests = tqp->built.bytes = 0;
	return inflight_expect(&tqp->send, requests, bytes);
}

static void take_back(struct traced_qp *tqp)
{
	inflight_cancel(&tqp->send, thread.posting.requests, thread.posting.bytes);
	if (earlier.tqp == tqp)
		earlier.count = 0;
}

static COLD int refused(struct traced_qp *tqp, int rc)
{
	take_back(tqp);
	return tqp->under_libfabric ? rc : post_failed(DATA_WR_COMPLETE, rc);
}

static NOINLINE int complete_timed(struct ibv_qp_ex *qp)
{
	struct traced_qp *tqp = traced_qp_of(qp);
	uint64_t began = tqp->built.began;

	if (tqp->built.requests)
		close_request(tqp);
	commit(tqp);
	tqp->built = (struct built_post){ 0 };
	thread.counts = NULL;
	int rc = tqp->real.wr_complete(qp);

	data_end(thread.own, DATA_WR_COMPLETE, began, rc);
	if (unlikely(rc))
		return refused(tqp, rc);
	if (earlier.tqp == tqp)
		count_earlier();
	return 0;
}

static ALWAYS_INLINE int commit_and_complete(struct ibv_qp_ex *qp)
{
	struct traced_qp *tqp = traced_qp_of(qp);

	commit(tqp);
	int rc = tqp->real.wr_complete(qp);

	return unlikely(rc) ? refused(tqp, rc) : as_it_is(rc);
}

static NOINLINE int complete_any(struct ibv_qp_ex *qp)
{
	return is_timed(traced_qp_of(qp)) ? complete_timed(qp) : commit_and_complete(qp);
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	return unlikely(traced_qp_of(qp)->built.began) ? complete_timed(qp) : commit_and_complete(qp);
}

static COLD int one_refused(int rc)
{
	struct traced_qp *tqp = thread.building.tqp;

	thread.building.tqp = NULL;
	data_end(thread.own, DATA_WR_COMPLETE, thread.building.began, true);
	message_count(thread.own, thread.posting.opcode, thread.posting.bytes, -1);
	return refused(tqp, rc);
}

static ALWAYS_INLINE void commit_one(struct traced_qp *tqp, const uint64_t increment)
{
	const struct built_post *built = &tqp->built;
	uint64_t bytes = built->bytes;
	struct post_stamp request = { 0, built->wr_id, thread.building.began, (uint32_t)bytes,
				      built->opcode };

	thread.posting.opcode = request.kind;
	send_stamp(tqp, commit(tqp), increment, request);
	message_count(thread.own, request.kind, bytes, 1);
}

/* With a fast path for a post of one request. */
static int wr_complete_plain(struct ibv_qp_ex *qp)
{
	struct traced_qp *tqp = traced_qp_of(qp);

	if (unlikely(tqp != thread.building.tqp))
		return complete_any(qp);
	if (likely(tqp->built.requests == SIGNALLED_REQUEST))
		commit_one(tqp, SIGNALLED_REQUEST);
	else if (tqp->built.requests == UNSIGNALLED_REQUEST)
		commit_one(tqp, UNSIGNALLED_REQUEST);
	else
		return complete_any(qp);
	int rc = tqp->real.wr_complete(qp);

	if (unlikely(rc))
		return one_refused(rc);
	thread.building.tqp = NULL;
	uint64_t ticks = now_cycles() - thread.building.began;

	tick_hist_record(&thread.own->ticks[DATA_WR_COMPLETE], ticks, false);
	return 0;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	struct traced_qp *tqp = traced_qp_of(qp);

	is_timed(tqp);
	commit(tqp);
	take_back(tqp);
	tqp->built = (struct built_post){ 0 };
	/* It was no post after all. */
	if (thread.counts && !tqp->under_libfabric)
		thread.counts->calls[DATA_WR_COMPLETE].left++;
	tqp->real.wr_abort(qp);
}

/* The builders and setters */

static ALWAYS_INLINE void open_request(const struct ibv_qp_ex *qp, struct traced_qp *tqp, uint32_t opcode)
{
	tqp->built.wr_id = qp->wr_id;
	tqp->built.opcode = opcode;
}

static ALWAYS_INLINE void add_request(const struct ibv_qp_ex *qp, struct traced_qp *tqp, uint32_t opcode)
{
	tqp->built.requests += request_word(tqp, qp->wr_flags);
#ifdef HAVE_ATOMIC_WRITE
	if (opcode == IBV_WR_ATOMIC_WRITE) /* no setter follows it */
		tqp->built.bytes += sizeof(uint64_t);
#endif
	(void)opcode;
}

static NOINLINE void close_if_timed(struct traced_qp *tqp)
{
	if (is_timed(tqp))
		close_request(tqp);
}

static ALWAYS_INLINE void next_request(const struct ibv_qp_ex *qp, struct traced_qp *tqp, uint32_t opcode)
{
	if (unlikely(tqp->built.requests))
		close_if_timed(tqp);
	open_request(qp, tqp, opcode);
	add_request(qp, tqp, opcode);
}

/* NAME_any is right for every request. The others have a fast path that makes no call of its own. */
#define BUILDER(name, opcode, arguments, ...)                                                                \
	static NOINLINE void name##_any(__VA_ARGS__)                                                         \
	{                                                                                                    \
		next_request(qp, traced_qp_of(qp), opcode);                                                  \
		traced_qp_of(qp)->real.name arguments;                                                       \
	}                                                                                                    \
	static void name(__VA_ARGS__)                                                                        \
	{                                                                                                    \
		struct traced_qp *tqp = traced_qp_of(qp);                                                    \
		if (unlikely(tqp->built.began)) {                                                            \
			name##_any arguments;                                                                \
			return;                                                                              \
		}                                                                                            \
		add_request(qp, tqp, opcode);                                                                \
		tqp->real.name arguments;                                                                    \
	}                                                                                                    \
	static void name##_plain(__VA_ARGS__)                                                                \
	{                                                                                                    \
		struct traced_qp *tqp = traced_qp_of(qp);                                                    \
		if (unlikely(tqp->built.requests)) {                                                         \
			name##_any arguments;                                                                \
			return;                                                                              \
		}                                                                                            \
		open_request(qp, tqp, opcode);                                                               \
		add_request(qp, tqp, opcode);                                                                \
		tqp->real.name arguments;                                                                    \
	}

#define SETTER(name, size, arguments, ...)                                                                   \
	static void name(__VA_ARGS__)                                                                        \
	{                                                                                                    \
		struct traced_qp *tqp = traced_qp_of(qp);                                                    \
		tqp->built.bytes += (size);                                                                  \
		tqp->real.name arguments;                                                                    \
	}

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
BUILDER(wr_atomic_write, IBV_WR_ATOMIC_WRITE, (qp, key, address, word), QP, REMOTE, const void *word)
#endif
/* clang-format on */

#define HOOK_BUILDER(name, ...) HOOK(qp, real, before, name, tracer.plain ? name##_plain : (name));
#define HOOK_SETTER(name, ...) HOOK(qp, real, before, name, name);

void hook_builders(struct ibv_qp_ex *qp, struct traced_qp *tqp, const struct ibv_qp_ex *before)
{
	struct ibv_qp_ex *real = &tqp->real;

	if (!before)
		link_record(qp, tqp);
	/* libfabric's posts are counted and timed as its own. */
	if (!tqp->under_libfabric)
		HOOK_BUILDER(wr_start)
	HOOK_BUILDER(wr_complete)
	HOOK(qp, real, before, wr_abort, wr_abort);
	BUILDERS(HOOK_BUILDER)
	SETTERS(HOOK_SETTER)
#ifdef HAVE_ATOMIC_WRITE
	HOOK_BUILDER(wr_atomic_write)
#endif
}
