/* SPDX-License-Identifier: BSD-2-Clause */
/* Recording into a histogram, inline for the loops that cannot afford a call. */
#pragma once

#include <rdmameter.h>

static inline void wide_add(uint64_t into[2], uint64_t low, uint64_t high)
{
	if (__builtin_expect(__builtin_add_overflow(into[0], low, &into[0]), 0))
		into[1]++;
	into[1] += high;
}

static inline void wide_add_square(uint64_t into[2], uint64_t value)
{
	uint64_t low = (uint32_t)value, high = value >> 32;

	wide_add(into, low * low, 0);
	if (__builtin_expect(high != 0, 0))
		wide_add(into, low * high << 33, high * high + (low * high >> 31));
}

/* Values below 2^(precision + 1) have a bucket each; above that, the width doubles with the value. */
static inline size_t hist_index(uint64_t precision, uint64_t value)
{
	uint64_t shift = (uint64_t)(63 - __builtin_clzll(value | 1ULL << precision)) - precision;

	return (size_t)((shift << precision) + (value >> shift));
}

/* For a caller that knows @precision, the histogram's own, as a constant. */
static inline void hist_record_at(struct rdmm_hist *hist, uint64_t precision, uint64_t value)
{
	uint64_t *buckets = (uint64_t *)(hist + 1);

	buckets[hist_index(precision, value)]++;
	hist->count++;
	if (__builtin_expect(value < hist->min, 0))
		hist->min = value;
	if (__builtin_expect(value > hist->max, 0))
		hist->max = value;
	wide_add(hist->sum, value, 0);
	wide_add_square(hist->squares, value);
}

static inline void hist_record(struct rdmm_hist *hist, uint64_t value)
{
	hist_record_at(hist, hist->precision, value);
}
