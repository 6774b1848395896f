/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A histogram as one thread keeps it while others may look. Zeroed memory is an empty one, so pages
 * that no value falls in are never touched. Its count is the sum of its buckets, so it still adds
 * up if its thread is killed half-way through a value.
 */
#pragma once

#include "lib/histogram.h"

#include <stdbool.h>

enum { SPREAD_PRECISION = 7, SPREAD_BUCKETS = 64 << SPREAD_PRECISION };

struct spread {
	_Alignas(8) uint64_t min;
	uint64_t limit; /* the maximum plus one */
	/* The same two, kept from 1 to 2^32. Such a value has an exponent, and its square fits a word. */
	uint64_t usual_min, usual_limit;
	uint64_t sum[2], squares[2];
	uint64_t buckets[SPREAD_BUCKETS];
};

/* Records a value outside the usual range. One below zero, from clocks that disagree, counts as zero. */
__attribute__((cold)) void spread_widen(struct spread *spread, uint64_t ticks);

/* Adds @from to @into, whose precision is SPREAD_PRECISION. */
void spread_fold(struct rdmm_hist *into, const struct spread *from);

/* For its own thread alone. */
void spread_clear(struct spread *spread);

/* A double's exponent and leading bits are a bucket's number, in half the instructions of hist_index(). */
static inline size_t spread_index(int64_t positive)
{
	union {
		double value;
		uint64_t bits;
	} number = { (double)positive };

	return (size_t)(number.bits >> (52 - SPREAD_PRECISION)) - (1023 << SPREAD_PRECISION) + 1;
}

/* Only its thread writes, so no locked instruction is needed even when it is @watched. */
static inline void spread_store(uint64_t *word, uint64_t value, const bool watched)
{
	if (watched)
		__atomic_store_n(word, value, __ATOMIC_RELAXED);
	else
		*word = value;
}

static inline void spread_add_wide(uint64_t wide[2], uint64_t value, const bool watched)
{
	uint64_t low;
	bool carry = __builtin_add_overflow(wide[0], value, &low);

	spread_store(&wide[0], low, watched);
	if (__builtin_expect(carry, 0))
		__atomic_fetch_add(&wide[1], 1, __ATOMIC_RELAXED);
}

/* @watched says that another thread of this process may be reading. */
static inline __attribute__((always_inline)) void spread_record(struct spread *spread, uint64_t ticks,
								const bool watched)
{
	if (__builtin_expect(ticks < spread->usual_min || ticks >= spread->usual_limit, 0)) {
		spread_widen(spread, ticks);
		return;
	}
	uint64_t *bucket = &spread->buckets[spread_index((int64_t)ticks)];

	spread_store(bucket, *bucket + 1, watched);
	spread_add_wide(spread->sum, ticks, watched);
	spread_add_wide(spread->squares, ticks * ticks, watched);
}
