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
	thread_hist_store(word, value, true);
}

/* The bits that a double cannot hold are dropped first, so that nothing is rounded. */
static size_t bucket_of(uint64_t value)
{
	return value ? thread_hist_index((int64_t)(value >> 53 ? value & ~2047ULL : value)) : 0;
}

static uint64_t least_in(size_t bucket)
{
	const uint64_t one = 1 << THREAD_HIST_PRECISION;
	uint64_t leading = one + (bucket - 1) % one, power = (bucket - 1) / one;

	if (!bucket)
		return 0;
	return power < THREAD_HIST_PRECISION ? leading >> (THREAD_HIST_PRECISION - power)
					     : leading << (power - THREAD_HIST_PRECISION);
}

void thread_hist_widen(struct thread_hist *hist_slot, uint64_t ticks)
{
	uint64_t value = (int64_t)ticks < 0 ? 0 : ticks;
	uint64_t squares[2] = { hist_slot->squares[0], hist_slot->squares[1] };
	uint64_t *bucket = &hist_slot->buckets[bucket_of(value)];

	store(&hist_slot->min, hist_slot->limit ? MIN(hist_slot->min, value) : value);
	store(&hist_slot->limit, MAX(hist_slot->limit, value + 1));
	hist_slot->usual_min = MAX(hist_slot->min, 1);
	hist_slot->usual_limit = MIN(hist_slot->limit, 1ULL << 32);
	store(bucket, *bucket + 1);
	thread_hist_add_wide(hist_slot->sum, value, true);
	wide_add_square(squares, value);
	store(&hist_slot->squares[0], squares[0]);
	store(&hist_slot->squares[1], squares[1]);
}

void thread_hist_fold(struct rdmm_hist *into, const struct thread_hist *from)
{
	uint64_t max = load(&from->limit) - 1, min = load(&from->min), count = 0;
	uint64_t *buckets = (uint64_t *)(into + 1);

	if ((int64_t)max < 0 || min > max)
		return;
	for (size_t i = bucket_of(min); i <= bucket_of(max); i++) {
		uint64_t here = load(&from->buckets[i]);

		buckets[hist_index(THREAD_HIST_PRECISION, least_in(i))] += here;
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

void thread_hist_clear(struct thread_hist *hist_slot)
{
	if (!hist_slot->limit)
		return;
	size_t last = bucket_of(hist_slot->limit - 1);

	store(&hist_slot->limit, 0);
	hist_slot->usual_limit = 0;
	for (size_t i = bucket_of(hist_slot->min); i <= last; i++)
		store(&hist_slot->buckets[i], 0);
	for (int i = 0; i < 2; i++) {
		store(&hist_slot->sum[i], 0);
		store(&hist_slot->squares[i], 0);
	}
}
