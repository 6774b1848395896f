/* SPDX-License-Identifier: BSD-2-Clause */
/* Pairs a completion with its post. */
#include "trace/inflight.h"

#include <errno.h>
#include <stdlib.h>

enum { LEAST_ORDER = 4, MOST_ORDER = 20, NEIGHBOURS = 32 };

static struct notes *spares[MOST_ORDER + 1];

bool inflight_open(struct inflight *inflight, uint32_t depth)
{
	unsigned order = clamp(32 - __builtin_clz(depth | 1), LEAST_ORDER, MOST_ORDER);
	struct notes *notes = spares[order];
	int saved = errno;

	if (notes) {
		spares[order] = notes->next_spare;
		for (uint64_t i = 0; i <= notes->mask; i++)
			__atomic_store_n(&notes->ring[i].number, 0, __ATOMIC_RELAXED);
	} else if ((notes = calloc(1, sizeof *notes + (sizeof(struct note) << order)))) {
		notes->mask = (1U << order) - 1;
	}
	__atomic_store_n(&inflight->notes, notes, __ATOMIC_RELEASE);
	inflight_restart(inflight);
	errno = saved;
	return notes;
}

void inflight_close(struct inflight *inflight)
{
	struct notes *notes = __atomic_exchange_n(&inflight->notes, NULL, __ATOMIC_RELAXED);

	if (notes) {
		struct notes **spare = &spares[__builtin_popcountll(notes->mask)];

		notes->next_spare = *spare;
		*spare = notes;
	}
}

void inflight_withdraw(struct inflight *inflight, uint64_t requests)
{
	uint64_t last = __atomic_load_n(&inflight->posted, __ATOMIC_RELAXED);

	for (uint64_t i = 0; i < requests; i++) {
		uint64_t number = last - i;
		struct note *note = &inflight->notes->ring[number & inflight->notes->mask];

		__atomic_compare_exchange_n(&note->number, &number, 0, false, __ATOMIC_RELAXED,
					    __ATOMIC_RELAXED);
	}
	__atomic_fetch_sub(&inflight->posted, requests, __ATOMIC_RELAXED);
}

void inflight_restart(struct inflight *inflight)
{
	__atomic_store_n(&inflight->completed, __atomic_load_n(&inflight->posted, __ATOMIC_RELAXED),
			 __ATOMIC_RELAXED);
}

static struct note *note_of(struct notes *notes, uint64_t number)
{
	struct note *note = &notes->ring[number & notes->mask];

	return number && __atomic_load_n(&note->number, __ATOMIC_ACQUIRE) == number ? note : NULL;
}

/* A note is believed once. */
static uint64_t take(struct note *note, uint64_t wr_id)
{
	if (!note || __atomic_load_n(&note->wr_id, __ATOMIC_RELAXED) != wr_id)
		return 0;
	uint64_t ticks = __atomic_load_n(&note->posted_ticks, __ATOMIC_RELAXED);

	__atomic_store_n(&note->posted_ticks, 0, __ATOMIC_RELAXED);
	return ticks;
}

uint64_t inflight_match(struct notes *notes, uint64_t number, uint64_t wr_id)
{
	uint64_t ticks = take(&notes->ring[number & notes->mask], wr_id);

	/* Threads that share a queue may reach the device in another order than they reached us. */
	for (uint64_t away = 1; unlikely(!ticks) && away <= NEIGHBOURS; away++)
		ticks = take(note_of(notes, number - away), wr_id)
				?: take(note_of(notes, number + away), wr_id);
	return ticks;
}
