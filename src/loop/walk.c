/* SPDX-License-Identifier: BSD-2-Clause */
/* A weighted mix of sizes. */
#include "loop/walk.h"

#include <stdlib.h>

/* Each message goes to the size that is furthest behind its share, which spreads every size evenly. */
int walk_deal_mix(struct lane *lane)
{
	const struct list *mix = &lane->shape.settings->mix;
	int64_t owed[LIST_MAX] = { 0 }, total = 0;

	if (!mix->count)
		return 0;
	lane->mix = calloc(MIX_CYCLE + 1, sizeof *lane->mix);
	if (!lane->mix)
		return fail_memory(&lane->error);
	for (unsigned i = 0; i < mix->count; i++)
		total += WEIGHT_OF(mix->item[i]);
	for (size_t message = 0; message < MIX_CYCLE; message++) {
		unsigned next = 0;

		for (unsigned i = 0; i < mix->count; i++) {
			owed[i] += WEIGHT_OF(mix->item[i]);
			next = owed[i] > owed[next] ? i : next;
		}
		owed[next] -= total;
		lane->mix[message + 1] = lane->mix[message] + WEIGHED_VALUE(mix->item[next]);
	}
	return 0;
}

double walk_bytes_completed(const struct lane *lane)
{
	double bytes = 0;

	if (!lane->mix)
		return 0;
	for_each_queue(queue, lane) {
		uint64_t cycles = queue->completed / MIX_CYCLE;

		bytes += (double)cycles * (double)lane->mix[MIX_CYCLE] +
			 (double)lane->mix[queue->completed % MIX_CYCLE];
	}
	return bytes;
}
