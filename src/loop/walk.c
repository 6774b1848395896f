/* SPDX-License-Identifier: BSD-2-Clause */
/* A weighted mix of sizes. */
#include "loop/walk.h"

#include <stdlib.h>

/* Each message goes to the size that is furthest behind its share, which spreads every size evenly. */
int walk_deal_mix(struct worker *worker)
{
	const struct list *mix = &worker->cfg.settings->mix;
	int64_t owed[LIST_MAX] = { 0 }, total = 0;

	if (!mix->count)
		return 0;
	worker->mix = calloc(MIX_CYCLE + 1, sizeof *worker->mix);
	if (!worker->mix)
		return fail_memory(&worker->error);
	for (unsigned i = 0; i < mix->count; i++)
		total += WEIGHT_OF(mix->item[i]);
	for (size_t message = 0; message < MIX_CYCLE; message++) {
		unsigned next = 0;

		for (unsigned i = 0; i < mix->count; i++) {
			owed[i] += WEIGHT_OF(mix->item[i]);
			next = owed[i] > owed[next] ? i : next;
		}
		owed[next] -= total;
		worker->mix[message + 1] = worker->mix[message] + WEIGHED_VALUE(mix->item[next]);
	}
	return 0;
}

double walk_bytes_completed(const struct worker *worker)
{
	double bytes = 0;

	if (!worker->mix)
		return 0;
	for_each_queue(queue, worker) {
		uint64_t cycles = queue->completed / MIX_CYCLE;

		bytes += (double)cycles * (double)worker->mix[MIX_CYCLE] +
			 (double)worker->mix[queue->completed % MIX_CYCLE];
	}
	return bytes;
}
