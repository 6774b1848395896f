/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ring of a trace's latest events, which the tracer and timed sites both write. A program may carry
 * another release's library, so members keep their places.
 */
#pragma once

#include "lib/stats_shm.h"

struct trace_event {
	_Alignas(8) uint64_t number; /* from 1, and 0 while it is being written */
	uint64_t began_ticks, ended_ticks;
	uint32_t what, pid, tid, failed;
};

/* What `rdmameter trace` adds to the shared memory. */
struct trace_head {
	uint64_t stamp_every, log;
	uint64_t programs;	      /* that loaded the tracer */
	uint64_t ring_events;	      /* 0 with no timeline */
	shm_offset_t tables;	      /* struct trace_tables, from the shared memory */
	_Alignas(64) uint64_t events; /* ever begun; the ring keeps the latest */
	struct trace_event ring[];
};

static inline void timeline_put(struct trace_head *head, struct trace_event from)
{
	uint64_t earlier = __atomic_fetch_add(&head->events, 1, __ATOMIC_RELAXED);
	struct trace_event *event = &head->ring[earlier % head->ring_events];

	__atomic_store_n(&event->number, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&event->began_ticks, from.began_ticks, __ATOMIC_RELEASE);
	__atomic_store_n(&event->ended_ticks, from.ended_ticks, __ATOMIC_RELEASE);
	__atomic_store_n(&event->what, from.what, __ATOMIC_RELEASE);
	__atomic_store_n(&event->pid, from.pid, __ATOMIC_RELEASE);
	__atomic_store_n(&event->tid, from.tid, __ATOMIC_RELEASE);
	__atomic_store_n(&event->failed, from.failed, __ATOMIC_RELEASE);
	__atomic_store_n(&event->number, earlier + 1, __ATOMIC_RELEASE);
}
