/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the loops a little at a time. Deadlines are absolute, so lateness never adds up. */
#include "loop/pace.h"

#include "loop/run.h"

#define HEARTBEAT_NS (100 * MILLISECOND)

/* Waiting for its time is what the lane is meant to do, so it counts as progress. */
static int wait_until(struct lane *lane, uint64_t due_ns)
{
	uint64_t now_ns = rdmm_monotonic_ns(), beat_ns = now_ns + HEARTBEAT_NS;
	int rc = 0;

	for (; !rc && !lane->winding_down && now_ns < due_ns; now_ns = rdmm_monotonic_ns()) {
		rc = lane_tick_over(lane);
		if (now_ns >= beat_ns) {
			beat_ns += HEARTBEAT_NS;
			lane_advance(lane, 1);
		}
	}
	return rc;
}

/* A stream that has fallen behind posts all the bursts that are due. The last one's time is waited out. */
int pace_stream(struct lane *lane)
{
	const struct shape *shape = &lane->shape;

	if (!shape->per_second)
		return lane->loops->stream(lane);
	uint64_t began_ns = rdmm_monotonic_ns(), total = lane->queues->left, sent = 0;
	double each_ns = SECOND / shape->per_second;
	int rc = 0;

	do {
		uint64_t bursts =
			(uint64_t)((double)(rdmm_monotonic_ns() - began_ns) / each_ns) / shape->burst + 1;
		uint64_t due = MIN(MAX(bursts * shape->burst, sent + shape->burst), total) - sent;

		for_each_queue(queue, lane) {
			queue->left = due;
			lane_enlist(lane, queue);
		}
		sent += due;
		rc = lane->loops->stream(lane)
			     ?: wait_until(lane, began_ns + (uint64_t)((double)sent * each_ns));
	} while (!rc && sent < total && !lane->winding_down);
	return rc;
}

/* Alone in its loop, an exchange is timed from its post to its answer, so the pause is in no sample. */
int pace_pings(struct lane *lane)
{
	uint64_t gap_ns = lane->shape.leads ? lane->shape.settings->tuning.gap_ns : 0;
	struct queue *queue = lane->turn;
	int rc = 0;

	if (!gap_ns)
		return lane->loops->ping(lane);
	for (uint64_t left = queue->left; !rc && left && !lane->winding_down; left--) {
		rc = run_settle(lane) ?: wait_until(lane, rdmm_monotonic_ns() + gap_ns);
		queue->left = 1;
		rc = rc ?: lane->loops->ping(lane);
	}
	return rc;
}
