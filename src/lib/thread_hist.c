/* SPDX-License-Identifier: BSD-2-Clause */
/* A histogram as one thread keeps it while others may look. */
#include "lib/thread_hist.h"

#include <sys/param.h>

static uint64_t load(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_RELAXED);
}

static void store(uint64_t *word, uint64_t value)
{
	spread_store(word, value, true);
}

/* The bits that a double cannot hold are dropped first, so that nothing is rounded. */
static size_t bucket_of(uint64_t value)
{
	return value ? spread_index((int64_t)(value >> 53 ? value & ~2047ULL : value)) : 0;
}

static uint64_t least_in(size_t bucket)
{
	const uint64_t one = 1 << SPREAD_PRECISION;
	uint64_t leading = one + (bucket - 1) % one, power = (bucket - 1) / one;

	if (!bucket)
		return 0;
	return power < SPREAD_PRECISION ? leading >> (SPREAD_PRECISION - power)
					: leading << (power - SPREAD_PRECISION);
}

void spread_widen(struct spread *spread, uint64_t ticks)
{
	uint64_t value = (int64_t)ticks < 0 ? 0 : ticks;
	uint64_t squares[2] = { spread->squares[0], spread->squares[1] };
	uint64_t *bucket = &spread->buckets[bucket_of(value)];

	store(&spread->min, spread->limit ? MIN(spread->min, value) : value);
	store(&spread->limit, MAX(spread->limit, value + 1));
	spread->usual_min = MAX(spread->min, 1);
	spread->usual_limit = MIN(spread->limit, 1ULL << 32);
	store(bucket, *bucket + 1);
	spread_add_wide(spread->sum, value, true);
	wide_add_square(squares, value);
	store(&spread->squares[0], squares[0]);
	store(&spread->squares[1], squares[1]);
}

void spread_fold(struct rdmm_hist *into, const struct spread *from)
{
	uint64_t max = load(&from->limit) - 1, min = load(&from->min), count = 0;
	uint64_t *buckets = (uint64_t *)(into + 1);

	if ((int64_t)max < 0 || min > max)
		return;
	for (size_t i = bucket_of(min); i <= bucket_of(max); i++) {
		uint64_t here = load(&from->buckets[i]);

		buckets[hist_index(SPREAD_PRECISION, least_in(i))] += here;
		count += here;
	}
	if (!count)
		return;
	into->count += count;
	into->min = MIN(into->min, min);
	into->max = MAX(into->max, max);
	wide_add(into->sum, load(&from->sum[0]), load(&from->sum[1]));
	wide_add(into->squares, load(&from->squares[0]), load(&from->squares[1]));
}

void spread_clear(struct spread *spread)
{
	if (!spread->limit)
		return;
	size_t last = bucket_of(spread->limit - 1);

	store(&spread->limit, 0);
	spread->usual_limit = 0;
	for (size_t i = bucket_of(spread->min); i <= last; i++)
		store(&spread->buckets[i], 0);
	for (int i = 0; i < 2; i++) {
		store(&spread->sum[i], 0);
		store(&spread->squares[i], 0);
	}
}
