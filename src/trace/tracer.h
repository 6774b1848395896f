/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every part of the preloaded library shares: its settings, each thread's counts, and the way
 * that a call is timed. Nothing here changes errno.
 */
#pragma once

#include "lib/trace_counts.h"
#include "util/base.h"

#define HIDDEN __attribute__((visibility("hidden")))

/* Read-only once tracer_start() has run. */
extern HIDDEN struct tracer {
	struct rdmm_clock clock;
	struct stats_shm *shm;
	struct trace_head *head; /* NULL if there is nobody to report to */
	struct trace_tables *tables;
	int rank;
	bool sampled, timeline, log;
	bool plain; /* every call is timed, by the cycle counter, with no timeline */
} tracer;

extern HIDDEN THREAD_LOCAL struct traced_thread {
	struct trace_counts *counts; /* NULL before its first call, and inside a call */
	struct trace_counts *own;    /* the same, also inside a call */
	struct call_count *calls;    /* those of @own; until then, some that make every call seem due */
	struct {
		struct traced_qp *tqp;
		const struct ibv_send_wr *wr;
		uint64_t began, requests, bytes;
		uint32_t opcode;
	} posting; /* kept here over a post, which is cheaper than saving registers */
	struct {
		struct traced_qp *tqp;
		uint64_t began;
	} building; /* where tracer.plain holds, the latest post through ibv_wr_* that is open */
	bool in_libfabric;
	uint64_t last_call_ticks;
	uint32_t pid, tid, seed;
} thread;

/* Whether this process is being traced. */
bool tracer_start(void);

/* Guards every change to the registries. */
void tracer_lock(void);
void tracer_unlock(void);

static inline void tracer_unlock_scope(const bool *unused)
{
	(void)unused;
	tracer_unlock();
}

/* Holds that lock until the enclosing block is left. */
#define HOLD_TRACER_LOCK                                                                                     \
	const bool locked __attribute__((cleanup(tracer_unlock_scope), unused)) = (tracer_lock(), true)

struct trace_counts *thread_register(void);

/* Where to count a call, or NULL if it is made inside another. */
static inline struct trace_counts *thread_counts(void)
{
	return likely(thread.counts) ? thread.counts : thread_register();
}

static ALWAYS_INLINE uint64_t now_cycles(void)
{
	return rdmm_clock_read(&(const struct rdmm_clock){ .source = RDMM_CLOCK_CYCLES });
}

static inline uint64_t now_ticks(void)
{
	return rdmm_clock_read(&tracer.clock);
}

void timeline_add(uint32_t what, uint64_t began, uint64_t ended, bool failed);

/* The data path */

/* Counts a call, and says whether it is one to time. */
static ALWAYS_INLINE bool data_due(struct trace_counts *counts, enum data_call call)
{
	return --counts->calls[call].left < 0;
}

/* The same with no test of thread.counts, for posts. If it says so, data_claim() must follow. */
static ALWAYS_INLINE bool data_seems_due(enum data_call call)
{
	return --thread.calls[call].left < 0;
}

COLD struct trace_counts *data_claim_slowly(enum data_call call);

/* Where to record a call that seemed due, or NULL if it is not to be timed after all. */
static ALWAYS_INLINE struct trace_counts *data_claim(enum data_call call)
{
	return likely(thread.counts) ? thread.counts : data_claim_slowly(call);
}

void data_choose_next(struct call_count *count);

/* Brackets a call that is due, with data_end() or data_end_empty(). */
static ALWAYS_INLINE uint64_t data_begin(void)
{
	thread.counts = NULL;
	return now_ticks();
}

static ALWAYS_INLINE void data_leave(struct trace_counts *counts, enum data_call call)
{
	thread.counts = counts;
	if (unlikely(tracer.sampled))
		data_choose_next(&counts->calls[call]);
}

static ALWAYS_INLINE uint64_t data_end(struct trace_counts *counts, enum data_call call, uint64_t began,
				       bool failed)
{
	uint64_t ended = now_ticks();

	if (unlikely(tracer.timeline))
		timeline_add(EVENT_DATA_CALL + call, began, ended, failed);
	tick_hist_record(&counts->ticks[call], ended - began, false);
	data_leave(counts, call);
	return ended;
}

/* data_end() where tracer.plain is known to hold. */
static ALWAYS_INLINE void data_end_plain(enum data_call call, uint64_t ticks)
{
	thread.counts = thread.own;
	tick_hist_record(&thread.own->ticks[call], ticks, false);
}

static ALWAYS_INLINE void data_end_empty(struct trace_counts *counts, enum data_call call, uint64_t began)
{
	tick_hist_record(&counts->ticks[TICKS_OF_EMPTY_POLL + call - DATA_POLL_CQ], now_ticks() - began,
			 false);
	data_leave(counts, call);
}

/* Counts the errno with which a call has failed. @what is as for an event. */
void error_count(uint32_t what, int cause);

/* Counts a post that returned the error @rc, and returns that. */
COLD int post_failed(enum data_call call, int rc);

/* On x86-64 the compiler would widen the result in an instruction of its own. */
static ALWAYS_INLINE size_t highest_bit(size_t nonzero)
{
#if defined(__x86_64__)
	__asm__("bsr %0, %0" : "+r"(nonzero) : : "cc");
	return nonzero;
#else
	return 63 - (size_t)__builtin_clzll(nonzero);
#endif
}

/* @change is 1, or -1 to take a message back. */
static ALWAYS_INLINE void message_count(struct trace_counts *counts, size_t kind, size_t bytes, int change)
{
	size_t class = highest_bit((uint32_t)bytes | 1);

	counts->messages[kind][class] += change;
	counts->message_bytes[kind][class] += (int64_t)bytes * change;
}

/* Hides from the compiler that @rc is known, or it would set the register again to return it. */
static ALWAYS_INLINE int as_it_is(int rc)
{
	__asm__("" : "+r"(rc));
	return rc;
}

/* The control path */

enum call_outcome { CALL_DONE, CALL_FAILED, CALL_EMPTY };

/* Something that is timed under a name. Static, and the slots start at 0. */
struct timed_call {
	const char *name;
	bool frequent; /* it comes with every message, so --log leaves it out */
	uint32_t slot, empty_slot;
};

struct call_timer {
	struct timed_call *timed;
	struct trace_counts *counts; /* NULL if this call is not counted */
	uint64_t began;
};

/* The slot of its times, or with CALL_EMPTY of its empty ones. */
uint32_t call_slot(struct timed_call *timed, enum call_outcome outcome);

/* Records one time in a slot. */
void slot_record(uint32_t slot, uint64_t began, uint64_t ended, enum call_outcome outcome);

struct call_timer call_enter(struct timed_call *timed);

/* @cause is the errno of a failure. */
void call_leave(const struct call_timer *timer, enum call_outcome outcome, int cause);

/* Records an rdma_cm step that has just ended, as @ending says. */
void step_record(struct timed_call *step, uint64_t began, bool failed, const char *ending);
