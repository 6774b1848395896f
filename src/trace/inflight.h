/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pairs a completion with its post, leaving the program's wr_id alone. A work queue completes in
 * order, so its Nth completion belongs to the Nth request that asked for one. Every such request is
 * counted, and those that are timed leave a stamp. A stamp with another wr_id is ignored.
 */
#pragma once

#include "util/base.h"

struct post_stamp {
	_Alignas(8) uint64_t number; /* of the request, from 1 */
	uint64_t wr_id, posted_ticks;
};

/* Never freed, as a poll may still be reading it when its queue pair is destroyed. */
struct stamp_ring {
	uint64_t mask;
	struct stamp_ring *next_free;
	struct post_stamp ring[];
};

struct inflight {
	_Alignas(8) uint64_t posted;
	struct stamp_ring *stamps;
	_Alignas(8) uint64_t completed;
};

/* These two need tracer_lock(). */
bool inflight_open(struct inflight *inflight, uint32_t depth);
void inflight_close(struct inflight *inflight);

/* Counts requests that are about to be posted, and returns the number of the first. */
static ALWAYS_INLINE uint64_t inflight_expect(struct inflight *inflight, uint64_t requests)
{
	return __atomic_fetch_add(&inflight->posted, requests, __ATOMIC_RELAXED) + 1;
}

/* Before the post, since another thread may have the completion before that returns. */
static ALWAYS_INLINE void inflight_stamp(struct inflight *inflight, uint64_t number, uint64_t wr_id,
					 uint64_t ticks)
{
	struct post_stamp *stamp = &inflight->stamps->ring[number & inflight->stamps->mask];

	__atomic_store_n(&stamp->wr_id, wr_id, __ATOMIC_RELAXED);
	__atomic_store_n(&stamp->posted_ticks, ticks, __ATOMIC_RELAXED);
	__atomic_store_n(&stamp->number, number, __ATOMIC_RELEASE);
}

/* Takes back the latest requests, which were not posted after all. */
void inflight_cancel(struct inflight *inflight, uint64_t requests);

/* Nothing that has been posted will complete. */
void inflight_restart(struct inflight *inflight);

/* For inflight_complete(). */
uint64_t inflight_match(struct stamp_ring *stamps, uint64_t number, uint64_t wr_id);

/* Counts a completion. Returns when its request was posted, or 0 if that is not known. */
static ALWAYS_INLINE uint64_t inflight_complete(struct inflight *inflight, uint64_t wr_id)
{
	uint64_t number = __atomic_add_fetch(&inflight->completed, 1, __ATOMIC_RELAXED);
	struct stamp_ring *stamps = __atomic_load_n(&inflight->stamps, __ATOMIC_ACQUIRE);

	if (stamps &&
	    __atomic_load_n(&stamps->ring[number & stamps->mask].number, __ATOMIC_ACQUIRE) == number)
		return inflight_match(stamps, number, wr_id);
	/* Posted by some way that we do not see. Counting it would put all later ones out of step. */
	if (unlikely(number > __atomic_load_n(&inflight->posted, __ATOMIC_RELAXED)))
		__atomic_fetch_sub(&inflight->completed, 1, __ATOMIC_RELAXED);
	return 0;
}
