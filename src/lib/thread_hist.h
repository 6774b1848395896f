/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A histogram as one thread keeps it while others may look. Zeroed memory is an empty one, so pages
 * that no value falls in are never touched. Its count is the sum of its buckets, so it still adds
 * up if its thread is killed half-way through a value.
 */
#pragma once

#include "lib/histogram.h"

#include <stdbool.h>

enum { THREAD_HIST_PRECISION = 7, THREAD_HIST_BUCKETS = 64 << THREAD_HIST_PRECISION };

struct thread_hist {
	_Alignas(8) uint64_t min;
	uint64_t limit; /* the maximum plus one */
	/* The same two, kept from 1 to 2^32. Such a value has an exponent, and its square fits a word. */
	uint64_t usual_min, usual_limit;
	uint64_t sum[2], squares[2];
	uint64_t buckets[THREAD_HIST_BUCKETS];
};

/* Records a value outside the usual range. One below zero, from clocks that disagree, counts as zero. */
__attribute__((cold)) void thread_hist_widen(struct thread_hist *hist_slot, uint64_t ticks);

/* Adds @from to @into, whose precision is THREAD_HIST_PRECISION. */
void thread_hist_fold(struct rdmm_hist *into, const struct thread_hist *from);

/* For its own thread alone. */
void thread_hist_clear(struct thread_hist *hist_slot);

/* A double's exponent and leading bits are a bucket's number, in half the instructions of hist_index(). */
static inline size_t thread_hist_index(int64_t positive)
{
	union {
		double value;
		uint64_t bits;
	} number = { (double)positive };

	return (size_t)(number.bits >> (52 - THREAD_HIST_PRECISION)) - (1023 << THREAD_HIST_PRECISION) + 1;
}

/* Only its thread writes, so no locked instruction is needed even when it is @watched. */
static inline void thread_hist_store(uint64_t *word, uint64_t value, const bool watched)
{
	if (watched)
		__atomic_store_n(word, value, __ATOMIC_RELAXED);
	else
		*word = value;
}

static inline void thread_hist_add_wide(uint64_t wide[2], uint64_t value, const bool watched)
{
	uint64_t low;
	bool carry = __builtin_add_overflow(wide[0], value, &low);

	thread_hist_store(&wide[0], low, watched);
	if (__builtin_expect(carry, 0))
		__atomic_fetch_add(&wide[1], 1, __ATOMIC_RELAXED);
}

/* @watched says that another thread of this process may be reading. */
static inline __attribute__((always_inline)) void thread_hist_record(struct thread_hist *hist_slot,
								     uint64_t ticks, const bool watched)
{
	if (__builtin_expect(ticks < hist_slot->usual_min || ticks >= hist_slot->usual_limit, 0)) {
		thread_hist_widen(hist_slot, ticks);
		return;
	}
	uint64_t *bucket = &hist_slot->buckets[thread_hist_index((int64_t)ticks)];

	thread_hist_store(bucket, *bucket + 1, watched);
	thread_hist_add_wide(hist_slot->sum, ticks, watched);
	thread_hist_add_wide(hist_slot->squares, ticks * ticks, watched);
}
