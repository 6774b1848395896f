/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pairs a completion with its post, leaving the program's wr_id alone. A work queue completes in
 * order, so its Nth completion belongs to the Nth request that asked for one. Every request is
 * counted, and those that are timed leave a stamp. A stamp with another wr_id is ignored.
 *
 * A "word" here is a count of requests in the form that lib/qp_stats.h describes.
 */
#pragma once

#include "lib/qp_stats.h"
#include "util/base.h"

struct post_stamp {
	_Alignas(8) uint64_t number;
	uint64_t wr_id, posted_ticks; /* 0 once it has been used */
	uint32_t bytes, kind;	      /* of the message */
};

/* Never freed, as a poll may still be reading it when its QP is destroyed. */
struct stamp_ring {
	uint64_t mask;
	struct stamp_ring *next_free;
	struct post_stamp ring[];
};

struct inflight {
	struct queue_stats *stats;
	struct stamp_ring *stamps;
};

/* These two need tracer_lock(). A closed one can still be used, to no effect. */
bool inflight_open(struct inflight *inflight, struct queue_stats *stats, uint32_t depth);
void inflight_close(struct inflight *inflight);

static ALWAYS_INLINE struct post_stamp *stamp_at(struct stamp_ring *stamps, uint64_t word)
{
	return (struct post_stamp *)((char *)stamps->ring +
				     (word >> NUMBER_SHIFT & stamps->mask) * sizeof *stamps->ring);
}

/* Counts a word of requests that are about to be posted. Returns the word that stands for the first. */
static ALWAYS_INLINE uint64_t inflight_expect(struct inflight *inflight, uint64_t requests, uint64_t bytes)
{
	struct queue_stats *stats = inflight->stats;

	if (!__builtin_constant_p(bytes) || bytes)
		__atomic_fetch_add(&stats->bytes, bytes, __ATOMIC_RELAXED);
	return __atomic_fetch_add(&stats->posted, requests, __ATOMIC_RELAXED);
}

static ALWAYS_INLINE void stamp_describe(struct post_stamp *stamp, uint32_t kind, uint32_t bytes)
{
	__atomic_store_n(&stamp->bytes, bytes, __ATOMIC_RELAXED);
	__atomic_store_n(&stamp->kind, kind, __ATOMIC_RELAXED);
}

/* Before the post, since another thread may have the completion before that returns. */
static ALWAYS_INLINE void inflight_stamp(struct inflight *inflight, uint64_t word, struct post_stamp request)
{
	struct post_stamp *stamp = stamp_at(inflight->stamps, word);

	stamp_describe(stamp, request.kind, request.bytes);
	__atomic_store_n(&stamp->wr_id, request.wr_id, __ATOMIC_RELAXED);
	__atomic_store_n(&stamp->posted_ticks, request.posted_ticks, __ATOMIC_RELAXED);
	__atomic_store_n(&stamp->number, word >> NUMBER_SHIFT, __ATOMIC_RELEASE);
}

/* Takes back the latest requests, which were not posted after all. */
void inflight_cancel(struct inflight *inflight, uint64_t requests, uint64_t bytes);

/* Nothing that has been posted will complete. */
void inflight_restart(struct inflight *inflight);

/* The stamp of the request that @word stands for, or NULL. */
static ALWAYS_INLINE struct post_stamp *inflight_find(const struct inflight *inflight, uint64_t word)
{
	struct post_stamp *stamp = stamp_at(__atomic_load_n(&inflight->stamps, __ATOMIC_ACQUIRE), word);

	return __atomic_load_n(&stamp->number, __ATOMIC_ACQUIRE) == word >> NUMBER_SHIFT ? stamp : NULL;
}

/* Uses a stamp up and returns its time, if it has @wr_id; or returns 0. */
static ALWAYS_INLINE uint64_t stamp_take(struct post_stamp *stamp, uint64_t wr_id)
{
	if (unlikely(__atomic_load_n(&stamp->wr_id, __ATOMIC_RELAXED) != wr_id))
		return 0;
	uint64_t ticks = __atomic_load_n(&stamp->posted_ticks, __ATOMIC_RELAXED);

	__atomic_store_n(&stamp->posted_ticks, 0, __ATOMIC_RELAXED);
	return ticks;
}

/* stamp_take() for the stamps around that of @word. */
COLD uint64_t inflight_search(const struct inflight *inflight, uint64_t word, uint64_t wr_id);

/* Counts a completion, and returns the word that stands for its request. */
static ALWAYS_INLINE uint64_t inflight_complete(struct queue_stats *stats)
{
	uint64_t word = __atomic_fetch_add(&stats->completed, ONE_NUMBER, __ATOMIC_RELAXED);

	/* Posted by some way that we do not see. Counting it would put all later ones out of step. */
	if (unlikely(__atomic_load_n(&stats->posted, __ATOMIC_RELAXED) >> NUMBER_SHIFT ==
		     word >> NUMBER_SHIFT))
		__atomic_fetch_sub(&stats->completed, ONE_NUMBER, __ATOMIC_RELAXED);
	return word;
}

/* The unused stamp of the oldest request that has not completed, if it has @wr_id; or NULL. */
struct post_stamp *inflight_oldest(const struct inflight *inflight, uint64_t wr_id);

/* The stamp that was made last, used or not; or NULL. */
const struct post_stamp *inflight_latest(const struct inflight *inflight);
