/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps a worker's slowest samples in a heap, with the fastest of them on top. */
#include "loop/slowest.h"

/* A sample is slow from this many times the fastest. */
enum { SLOW_FACTOR = 3 };

static void keep(struct slowest *slowest, struct slow_sample sample)
{
	struct slow_sample *heap = slowest->kept;
	unsigned at = 0;

	for (unsigned child = 1; child < TAIL_SAMPLES; at = child, child = 2 * at + 1) {
		child += child + 1 < TAIL_SAMPLES && heap[child + 1].ticks < heap[child].ticks;
		if (heap[child].ticks >= sample.ticks)
			break;
		heap[at] = heap[child];
	}
	heap[at] = sample;
}

void worker_finish_slowest(struct worker *worker)
{
	struct slowest *slowest = worker->slowest;

	if (slowest->latest.ticks > slowest->kept[0].ticks)
		keep(slowest, slowest->latest);
	slowest->latest = (struct slow_sample){ 0 };
}

/* On a schedule, one stall delays every message that was due during it. The slowest stands for them all. */
static void add_slow(struct worker *worker, struct slow_sample sample)
{
	struct slowest *slowest = worker->slowest;

	if (sample.began_ticks >= slowest->latest_ended_ticks) {
		worker_finish_slowest(worker);
		slowest->latest_ended_ticks = sample.began_ticks + sample.ticks;
	}
	if (sample.ticks > slowest->latest.ticks)
		slowest->latest = sample;
}

/* A new minimum is kept too: the first sample is one, and may be the slowest of all. */
void worker_record_unusual(struct worker *worker, uint64_t ticks, uint64_t ended_ticks)
{
	const struct slow_sample *least_kept = worker->slowest->kept;
	uint64_t *limit = &hist_words(worker->hist)[HIST_USUAL_LIMIT];

	hist_add_unusual(worker->hist, ticks);
	if (ticks > least_kept->ticks)
		add_slow(worker, (struct slow_sample){ ended_ticks - ticks, ticks });
	*limit = MIN(*limit, MAX(SLOW_FACTOR * worker->hist->min, least_kept->ticks) + 1);
}
