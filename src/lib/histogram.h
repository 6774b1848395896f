/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Recording into a histogram, inline for the loops and hooks that cannot afford a call.
 *
 * After its public header come the range of "usual" values, which take the short path, and then the
 * buckets. A bucket's number is the exponent and leading bits of the value as a double.
 */
#pragma once

#include <rdmameter.h>
#include <stdbool.h>

/*
 * The words after the header. A usual value lies within the extremes so far, and from 1 to 2^32, so
 * that it has an exponent and its square fits a word. The limit is 0 while the histogram is empty.
 */
enum { HIST_USUAL_MIN, HIST_USUAL_LIMIT, HIST_BUCKETS };

#define HIST_WORDS(precision) (HIST_BUCKETS + 1 + (64 << (precision)))

enum { TICK_HIST_PRECISION = 7 };

/*
 * Room for a histogram that one thread records into while others merge from it. Zeroed memory is an
 * empty one, so unused pages are never touched. Its count is not kept: a merge adds up the buckets,
 * which is right even if the thread was killed half-way through a value.
 */
struct tick_hist {
	_Alignas(8) struct rdmm_hist hist;
	uint64_t words[HIST_WORDS(TICK_HIST_PRECISION)];
};

__attribute__((cold)) void hist_add_unusual(struct rdmm_hist *hist, uint64_t value);

/* A span below zero, from clocks that disagree, counts as zero. */
__attribute__((cold)) void tick_hist_add_unusual(struct tick_hist *ticks, uint64_t value);

/* rdmm_hist_merge() without its check, so that @from may be a tick_hist that is still zeroed. */
void hist_merge(struct rdmm_hist *into, const struct rdmm_hist *from);

/* Adds @value @times over. The sums are then only as exact as a long double. */
void hist_add_times(struct rdmm_hist *hist, uint64_t value, uint64_t times);

/* For its own thread alone. */
void tick_hist_clear(struct tick_hist *ticks);

static inline uint64_t *hist_words(const struct rdmm_hist *hist)
{
	return (uint64_t *)(hist + 1);
}

static inline size_t hist_bucket(uint64_t precision, double positive)
{
	union {
		double value;
		uint64_t bits;
	} number = { positive };

	return HIST_BUCKETS + 1 + (size_t)((number.bits >> (52 - precision)) - (1023ULL << precision));
}

/* Only one thread writes, so no locked instruction is needed even if another, which makes it @shared, reads.
 */
static inline void hist_store(uint64_t *word, uint64_t value, const bool shared)
{
	if (shared)
		__atomic_store_n(word, value, __ATOMIC_RELAXED);
	else
		*word = value;
}

static inline void hist_add_wide(uint64_t wide[2], uint64_t value, const bool shared)
{
	uint64_t low;
	bool carry = __builtin_add_overflow(wide[0], value, &low);

	hist_store(&wide[0], low, shared);
	if (__builtin_expect(carry, 0))
		__atomic_fetch_add(&wide[1], 1, __ATOMIC_RELAXED);
}

#define HIST_IS_UNUSUAL(hist, value)                                                                         \
	__builtin_expect((value) < hist_words(hist)[HIST_USUAL_MIN] ||                                       \
				 (value) >= hist_words(hist)[HIST_USUAL_LIMIT],                              \
			 0)

static inline __attribute__((always_inline)) void hist_add_usual(struct rdmm_hist *hist, uint64_t precision,
								 uint64_t value, const bool shared)
{
	uint64_t *bucket = &hist_words(hist)[hist_bucket(precision, (double)(int64_t)value)];

	hist_store(bucket, *bucket + 1, shared);
	hist_add_wide(hist->sum, value, shared);
	hist_add_wide(hist->squares, value * value, shared);
}

static inline void hist_record(struct rdmm_hist *hist, uint64_t value)
{
	hist->count++;
	if (HIST_IS_UNUSUAL(hist, value))
		hist_add_unusual(hist, value);
	else
		hist_add_usual(hist, hist->precision, value, false);
}

/* @shared says that another thread of this process may be reading. */
static inline __attribute__((always_inline)) void tick_hist_record(struct tick_hist *ticks, uint64_t value,
								   const bool shared)
{
	if (HIST_IS_UNUSUAL(&ticks->hist, value))
		tick_hist_add_unusual(ticks, value);
	else
		hist_add_usual(&ticks->hist, TICK_HIST_PRECISION, value, shared);
}
