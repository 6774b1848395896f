/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pairs a completion with its post, leaving the program's wr_id alone. A work queue completes in
 * order, so its Nth completion belongs to the Nth request that asked for one. Every such request is
 * counted, and those that are timed leave a note. A note with another wr_id is not believed.
 */
#pragma once

#include "util/base.h"

struct note {
	_Alignas(8) uint64_t number; /* of the request, from 1 */
	uint64_t wr_id, posted_ticks;
};

/* Never freed, as a poll may still be reading it when its queue pair is destroyed. */
struct notes {
	uint64_t mask;
	struct notes *next_spare;
	struct note ring[];
};

struct inflight {
	_Alignas(8) uint64_t posted;
	struct notes *notes;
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
static ALWAYS_INLINE void inflight_note(struct inflight *inflight, uint64_t number, uint64_t wr_id,
					uint64_t ticks)
{
	struct note *note = &inflight->notes->ring[number & inflight->notes->mask];

	__atomic_store_n(&note->wr_id, wr_id, __ATOMIC_RELAXED);
	__atomic_store_n(&note->posted_ticks, ticks, __ATOMIC_RELAXED);
	__atomic_store_n(&note->number, number, __ATOMIC_RELEASE);
}

/* Takes back the latest requests, which were not posted after all. */
void inflight_withdraw(struct inflight *inflight, uint64_t requests);

/* Nothing that has been posted will complete. */
void inflight_restart(struct inflight *inflight);

/* For inflight_land(). */
uint64_t inflight_match(struct notes *notes, uint64_t number, uint64_t wr_id);

/* Counts a completion. Returns when its request was posted, or 0 if that is not known. */
static ALWAYS_INLINE uint64_t inflight_land(struct inflight *inflight, uint64_t wr_id)
{
	uint64_t number = __atomic_add_fetch(&inflight->completed, 1, __ATOMIC_RELAXED);
	struct notes *notes = __atomic_load_n(&inflight->notes, __ATOMIC_ACQUIRE);

	if (notes && __atomic_load_n(&notes->ring[number & notes->mask].number, __ATOMIC_ACQUIRE) == number)
		return inflight_match(notes, number, wr_id);
	/* Posted by some way that we do not see. Counting it would put all later ones out of step. */
	if (unlikely(number > __atomic_load_n(&inflight->posted, __ATOMIC_RELAXED)))
		__atomic_fetch_sub(&inflight->completed, 1, __ATOMIC_RELAXED);
	return 0;
}
