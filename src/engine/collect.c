/* SPDX-License-Identifier: BSD-2-Clause */
/* Adds up what an end's threads measured, and turns ticks into time. */
#include "engine/end.h"
#include "model/result.h"

static json_t *effective_settings(const struct end *end, uint64_t warmup)
{
	const struct shape *shape = &end->shape;
	const struct lane *lane = end->strands[0].lane;
	json_t *settings =
		json_pack("{si si si ss sb}", "queues", shape->queues, "threads", end->strand_count, "cpu",
			  (int)end->strands[0].cpu, "memory", memory_names[shape->settings->memory], "events",
			  shape->settings->events);

	if (shape->sends && shape->test == TEST_BW)
		json_object_set_new(settings, "depth", json_integer(shape->depth));
	if (shape_receives(shape))
		json_object_set_new(settings, "recv_depth", json_integer(shape->recv_depth));
	if (shape->leads)
		json_object_set_new(settings, "warmup", json_integer((json_int_t)warmup));
	if (lane->hist)
		json_object_set_new(settings, "stamp_every", json_integer((json_int_t)lane->stamp_every));
	end->station->device.transport->report(lane, settings);
	return settings;
}

static json_t *merged_latency(struct end *end, double tick_ns)
{
	struct lane *first = end->strands[0].lane;

	for (unsigned i = 1; i < end->strand_count; i++)
		rdmm_hist_merge(first->hist, end->strands[i].lane->hist);
	return latency_to_json(first->hist,
			       tick_ns / (double)first->stamp_every / (op_fetches(end->shape.op) ? 1 : 2));
}

void end_collect(struct end *end, struct tally *tally)
{
	double tick_ns = rdmm_clock_tick_ns(&end->station->clock);
	uint64_t opened = UINT64_MAX, closed = 0, warmup = 0;

	*tally = (struct tally){ .whole = true };
	for (const struct strand *strand = end->strands; strand < end->strands + end->strand_count;
	     strand++) {
		opened = MIN(opened, strand->window.opened_ticks);
		closed = MAX(closed, strand->window.closed_ticks);
		warmup += strand->window.warmup;
		tally->sent += strand->window.sent;
		tally->received += strand->window.received;
		tally->lost += strand->window.lost;
		tally->whole &= strand->window.whole;
	}
	tally->settings = effective_settings(end, warmup);
	if (!opened || closed <= opened)
		return;
	tally->seconds = (double)(closed - opened) * tick_ns / SECOND;
	if (end->shape.test == TEST_LAT)
		tally->latency = merged_latency(end, tick_ns);
	/* Threads' best stretches need not overlap, so only a single thread has a peak. */
	else if (end->strand_count == 1)
		tally->peak_per_second = MAX(lane_peak(end->strands[0].lane) / tick_ns * SECOND,
					     (double)tally->sent / tally->seconds);
}
