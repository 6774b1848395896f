/* SPDX-License-Identifier: BSD-2-Clause */
/* Pairs a completion with its post. */
#include "trace/inflight.h"

#include "lib/keep_errno.h"

#include <stdlib.h>

enum { LEAST_ORDER = 4, MOST_ORDER = 20, SEARCH_DISTANCE = 32 };

static struct stamp_ring *free_rings[MOST_ORDER + 1];

bool inflight_open(struct inflight *inflight, uint32_t depth)
{
	unsigned order = clamp(32 - __builtin_clz(depth | 1), LEAST_ORDER, MOST_ORDER);
	struct stamp_ring *stamps = free_rings[order];
	KEEP_ERRNO;

	if (stamps) {
		free_rings[order] = stamps->next_free;
		for (uint64_t i = 0; i <= stamps->mask; i++)
			__atomic_store_n(&stamps->ring[i].number, 0, __ATOMIC_RELAXED);
	} else if ((stamps = calloc(1, sizeof *stamps + (sizeof(struct post_stamp) << order)))) {
		stamps->mask = (1U << order) - 1;
	}
	__atomic_store_n(&inflight->stamps, stamps, __ATOMIC_RELEASE);
	inflight_restart(inflight);
	return stamps;
}

void inflight_close(struct inflight *inflight)
{
	struct stamp_ring *stamps = __atomic_exchange_n(&inflight->stamps, NULL, __ATOMIC_RELAXED);

	if (stamps) {
		struct stamp_ring **free_ring = &free_rings[__builtin_popcountll(stamps->mask)];

		stamps->next_free = *free_ring;
		*free_ring = stamps;
	}
}

void inflight_cancel(struct inflight *inflight, uint64_t requests)
{
	uint64_t last = __atomic_load_n(&inflight->posted, __ATOMIC_RELAXED);

	for (uint64_t i = 0; i < requests; i++) {
		uint64_t number = last - i;
		struct post_stamp *stamp = &inflight->stamps->ring[number & inflight->stamps->mask];

		__atomic_compare_exchange_n(&stamp->number, &number, 0, false, __ATOMIC_RELAXED,
					    __ATOMIC_RELAXED);
	}
	__atomic_fetch_sub(&inflight->posted, requests, __ATOMIC_RELAXED);
}

void inflight_restart(struct inflight *inflight)
{
	__atomic_store_n(&inflight->completed, __atomic_load_n(&inflight->posted, __ATOMIC_RELAXED),
			 __ATOMIC_RELAXED);
}

static struct post_stamp *stamp_of(struct stamp_ring *stamps, uint64_t number)
{
	struct post_stamp *stamp = &stamps->ring[number & stamps->mask];

	return number && __atomic_load_n(&stamp->number, __ATOMIC_ACQUIRE) == number ? stamp : NULL;
}

/* A stamp is used once. */
static uint64_t take(struct post_stamp *stamp, uint64_t wr_id)
{
	if (!stamp || __atomic_load_n(&stamp->wr_id, __ATOMIC_RELAXED) != wr_id)
		return 0;
	uint64_t ticks = __atomic_load_n(&stamp->posted_ticks, __ATOMIC_RELAXED);

	__atomic_store_n(&stamp->posted_ticks, 0, __ATOMIC_RELAXED);
	return ticks;
}

uint64_t inflight_match(struct stamp_ring *stamps, uint64_t number, uint64_t wr_id)
{
	uint64_t ticks = take(&stamps->ring[number & stamps->mask], wr_id);

	/* Threads that share a queue may reach the device in another order than they reached us. */
	for (uint64_t away = 1; unlikely(!ticks) && away <= SEARCH_DISTANCE; away++)
		ticks = take(stamp_of(stamps, number - away), wr_id)
				?: take(stamp_of(stamps, number + away), wr_id);
	return ticks;
}
