/* SPDX-License-Identifier: BSD-2-Clause */
/* What `rdmameter trace` and the library that it preloads add to their shared memory. */
#pragma once

#include "lib/qp_stats.h"
#include "lib/timeline.h"

enum data_call {
	DATA_POST_SEND,
	DATA_POST_RECV,
	DATA_POST_SRQ_RECV,
	DATA_WR_COMPLETE,
	DATA_REQ_NOTIFY,
	DATA_END_POLL,
	DATA_POLL_CQ, /* from here on, a call may come back empty */
	DATA_START_POLL,
	DATA_NEXT_POLL,
	DATA_CALLS,
};

/* libfabric's data path. These are counted as those above are, but their times are kept in slots. */
/* clang-format off */
#define FABRIC_CALL_LIST(X) \
	X(fi_recv) X(fi_recvv) X(fi_recvmsg) X(fi_send) X(fi_sendv) X(fi_sendmsg) X(fi_inject) X(fi_senddata) \
	X(fi_injectdata) X(fi_trecv) X(fi_trecvv) X(fi_trecvmsg) X(fi_tsend) X(fi_tsendv) X(fi_tsendmsg) \
	X(fi_tinject) X(fi_tsenddata) X(fi_tinjectdata) X(fi_read) X(fi_readv) X(fi_readmsg) X(fi_write) \
	X(fi_writev) X(fi_writemsg) X(fi_inject_write) X(fi_writedata) X(fi_inject_writedata) X(fi_atomic) \
	X(fi_atomicv) X(fi_atomicmsg) X(fi_inject_atomic) X(fi_fetch_atomic) X(fi_fetch_atomicv) \
	X(fi_fetch_atomicmsg) X(fi_compare_atomic) X(fi_compare_atomicv) X(fi_compare_atomicmsg) \
	X(fi_cq_read) X(fi_cq_readfrom) X(fi_cq_sread) X(fi_cq_sreadfrom) X(fi_cntr_read) X(fi_cntr_wait)
/* clang-format on */

#define FABRIC_CALL_NUMBER(name) CALL_##name,

enum fabric_call { FABRIC_CALL_LIST(FABRIC_CALL_NUMBER) FABRIC_CALLS };

enum {
	POLL_CALLS = DATA_CALLS - DATA_POLL_CQ,
	/* Completions are filed by enum ibv_wc_opcode, whose first five are followed here by these. */
	DONE_RECV = 5,
	DONE_OTHER,
	DONE_KINDS,
	/* Messages are filed by enum ibv_wr_opcode, and then this. */
	MESSAGE_ATOMIC = 12, /* any of libfabric's; verbs does not use the number */
	MESSAGE_RECV = 16,
	MESSAGE_KINDS,
	/* Histograms are filed by enum data_call, and then from these. */
	TICKS_OF_EMPTY_POLL = DATA_CALLS,
	TICKS_OF_COMPLETION = TICKS_OF_EMPTY_POLL + POLL_CALLS,
	SIZE_CLASSES = 32, /* by the highest bit that is set */
	STATUSES = 32,	   /* enum ibv_wc_status; the last stands for any higher */
	ERRORS = 288,	   /* likewise for an errno, with libfabric's own */
};

/* Calls made are granted - left, so one subtraction both counts a call and says whether to time it. */
struct call_count {
	int64_t left;
	uint64_t granted, empty, failed;
};

static inline uint64_t calls_made(const struct call_count *count)
{
	return count->granted - (uint64_t)count->left;
}

/* What the tracer adds to a thread's stats: the data path, and the evidence for advice. */
struct trace_counts {
	struct call_count calls[DATA_CALLS], fabric_calls[FABRIC_CALLS];
	uint64_t completions[DONE_KINDS]; /* less the receives that are counted as messages */
	uint64_t statuses[STATUSES];
	uint64_t fabric_errors[ERRORS]; /* failed completions of libfabric, by errno */
	uint64_t full_queues, refused_registrations;
	uint64_t repeated_registrations, repeated_ticks;
	uint64_t busy_slot, busy_since_ticks; /* the control call that the thread is in */
	uint64_t messages[MESSAGE_KINDS][SIZE_CLASSES], message_bytes[MESSAGE_KINDS][SIZE_CLASSES];
	struct tick_hist ticks[TICKS_OF_COMPLETION + DONE_KINDS];
};

/* An event is of a slot, or of one of these plus an enum data_call or a kind of completion. */
enum { EVENT_DATA_CALL = STATS_SHM_SLOTS, EVENT_COMPLETION = EVENT_DATA_CALL + DATA_CALLS };

/* The ways in which a program takes its queues from the provider, and then uses them with no call. */
enum bypass { BYPASS_MLX5_QP, BYPASS_MLX5_CQ, BYPASS_DEVX, BYPASS_EFA_QUEUES, BYPASSES };

/* How often one call has failed with one errno. */
struct call_error {
	_Alignas(8) uint64_t key; /* what an event would be of, above the errno's 32 bits; 0 if free */
	uint64_t count;
};

enum { CALL_ERRORS = 512 };

/* What all threads share. */
struct trace_tables {
	uint32_t bypassed[BYPASSES];
	struct call_error errors[CALL_ERRORS];
	struct qp_table qps;
};
