/* SPDX-License-Identifier: BSD-2-Clause */
/* What `rdmameter trace` and the library that it preloads add to their shared memory. */
#pragma once

#include "lib/stats_shm.h"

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

enum {
	POLL_CALLS = DATA_CALLS - DATA_POLL_CQ,
	/* Completions are filed by enum ibv_wc_opcode, whose first five are followed here by these. */
	DONE_RECV = 5,
	DONE_OTHER,
	DONE_KINDS,
	/* Messages are filed by enum ibv_wr_opcode, and then this. */
	MESSAGE_RECV = 16,
	MESSAGE_KINDS,
	/* Histograms are filed by enum data_call, and then from these. */
	TICKS_OF_EMPTY_POLL = DATA_CALLS,
	TICKS_OF_COMPLETION = TICKS_OF_EMPTY_POLL + POLL_CALLS,
	SIZE_CLASSES = 32, /* by the highest bit that is set */
	STATUSES = 32,	   /* enum ibv_wc_status; the last stands for any higher */
};

/* Calls made are granted - left, so one subtraction both counts a call and says whether to time it. */
struct call_count {
	int64_t left;
	uint64_t granted, empty, failed;
};

struct size_class {
	uint64_t count, bytes;
};

/* What the tracer adds to a thread's stats: the data path, and the evidence for advice. */
struct trace_counts {
	struct call_count calls[DATA_CALLS];
	uint64_t completions[DONE_KINDS], statuses[STATUSES];
	uint64_t full_queues, refused_registrations;
	uint64_t repeated_registrations, repeated_ticks;
	uint64_t busy_slot, busy_since_ticks; /* the control call that the thread is in */
	struct size_class sizes[MESSAGE_KINDS][SIZE_CLASSES];
	struct tick_hist ticks[TICKS_OF_COMPLETION + DONE_KINDS];
};

/* An event is of a slot, or of one of these plus an enum data_call or a kind of completion. */
enum { EVENT_DATA_CALL = STATS_SHM_SLOTS, EVENT_COMPLETION = EVENT_DATA_CALL + DATA_CALLS };

struct trace_event {
	_Alignas(8) uint64_t number; /* from 1, and 0 while it is being written */
	uint64_t began_ticks, ended_ticks;
	uint32_t what, pid, tid, failed;
};

/* What the tracer adds to the shared memory: its settings and the timeline. */
struct trace_head {
	uint64_t stamp_every, log;
	uint64_t programs;	      /* that loaded the library */
	uint64_t ring_events;	      /* 0 with no timeline */
	_Alignas(64) uint64_t events; /* ever begun; the ring keeps the latest */
	struct trace_event ring[];
};
