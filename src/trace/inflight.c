/* SPDX-License-Identifier: BSD-2-Clause */
/* Pairs a completion with its post. */
#include "trace/inflight.h"

#include "lib/keep_errno.h"

#include <stdlib.h>

#define NO_NUMBER UINT64_MAX

/* Past this, a QP gets the smallest ring, and times only requests that few others follow in flight. */
#define FULL_RINGS_BYTES (32 * MIB)

enum { LEAST_ORDER = 2, MOST_ORDER = 18, SEARCH_DISTANCE = 32 };

static struct stamp_ring *free_rings[MOST_ORDER + 1];
static size_t ring_bytes;

static struct stamp_ring *closed_ring; /* stands in for those of closed QPs */

static void clear_ring(struct stamp_ring *stamps)
{
	for (uint64_t i = 0; i <= stamps->mask; i++)
		__atomic_store_n(&stamps->ring[i].number, NO_NUMBER, __ATOMIC_RELAXED);
}

static struct stamp_ring *take_ring(unsigned order)
{
	struct stamp_ring *stamps = free_rings[order];
	size_t bytes = sizeof *stamps + (sizeof(struct post_stamp) << order);
	KEEP_ERRNO;

	if (stamps) {
		free_rings[order] = stamps->next_free;
	} else if (order > LEAST_ORDER && ring_bytes + bytes > FULL_RINGS_BYTES) {
		return take_ring(LEAST_ORDER);
	} else if ((stamps = calloc(1, bytes))) {
		stamps->mask = (1U << order) - 1;
		ring_bytes += bytes;
	}
	if (stamps)
		clear_ring(stamps);
	return stamps;
}

bool inflight_open(struct inflight *inflight, struct queue_stats *stats, uint32_t depth)
{
	if (!closed_ring)
		closed_ring = take_ring(0);
	unsigned order = clamp(32 - __builtin_clz(depth | 1), LEAST_ORDER, MOST_ORDER);
	struct stamp_ring *stamps = closed_ring ? take_ring(order) : NULL;

	inflight->stats = stats;
	__atomic_store_n(&inflight->stamps, stamps ?: closed_ring, __ATOMIC_RELEASE);
	return stamps;
}

void inflight_close(struct inflight *inflight)
{
	struct stamp_ring *stamps = __atomic_exchange_n(&inflight->stamps, closed_ring, __ATOMIC_RELAXED);

	if (stamps && stamps != closed_ring) {
		struct stamp_ring **free_ring = &free_rings[__builtin_popcountll(stamps->mask)];

		stamps->next_free = *free_ring;
		*free_ring = stamps;
	}
}

void inflight_cancel(struct inflight *inflight, uint64_t requests, uint64_t bytes)
{
	uint64_t word = __atomic_load_n(&inflight->stats->posted, __ATOMIC_RELAXED);

	for (uint64_t i = 1; i <= requests >> NUMBER_SHIFT; i++) {
		struct post_stamp *stamp = inflight_find(inflight, word - i * ONE_NUMBER);

		if (stamp)
			__atomic_store_n(&stamp->number, NO_NUMBER, __ATOMIC_RELAXED);
	}
	inflight_expect(inflight, -requests, -bytes);
}

void inflight_restart(struct inflight *inflight)
{
	uint64_t outstanding = queue_outstanding(inflight->stats);

	__atomic_fetch_add(&inflight->stats->completed, outstanding * ONE_NUMBER, __ATOMIC_RELAXED);
	clear_ring(inflight->stamps);
}

static uint64_t take_at(const struct inflight *inflight, uint64_t word, uint64_t wr_id)
{
	struct post_stamp *stamp = inflight_find(inflight, word);

	return stamp ? stamp_take(stamp, wr_id) : 0;
}

/* Threads that share a queue may reach the device in another order than they reached us. */
uint64_t inflight_search(const struct inflight *inflight, uint64_t word, uint64_t wr_id)
{
	uint64_t ticks = 0;

	for (uint64_t away = ONE_NUMBER; !ticks && away <= SEARCH_DISTANCE * ONE_NUMBER; away += ONE_NUMBER)
		ticks = take_at(inflight, word - away, wr_id) ?: take_at(inflight, word + away, wr_id);
	return ticks;
}

struct post_stamp *inflight_oldest(const struct inflight *inflight, uint64_t wr_id)
{
	struct post_stamp *stamp =
		inflight_find(inflight, __atomic_load_n(&inflight->stats->completed, __ATOMIC_RELAXED));

	if (!stamp || !__atomic_load_n(&stamp->posted_ticks, __ATOMIC_RELAXED))
		return NULL;
	return __atomic_load_n(&stamp->wr_id, __ATOMIC_RELAXED) == wr_id ? stamp : NULL;
}

const struct post_stamp *inflight_latest(const struct inflight *inflight)
{
	uint64_t word = __atomic_load_n(&inflight->stats->posted, __ATOMIC_RELAXED);
	const struct stamp_ring *stamps = inflight->stamps;
	const struct post_stamp *latest = NULL;
	uint64_t least_age = UINT64_MAX;

	for (uint64_t i = 0; i <= stamps->mask; i++) {
		uint64_t number = __atomic_load_n(&stamps->ring[i].number, __ATOMIC_ACQUIRE);
		uint64_t age = word - number * ONE_NUMBER;

		if (number != NO_NUMBER && age < least_age) {
			least_age = age;
			latest = &stamps->ring[i];
		}
	}
	return latest;
}
