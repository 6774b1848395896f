/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses what the user left open, from the flow and from what the device can do. */
#include "config/test_config.h"

#include <inttypes.h>
#include <unistd.h>

enum {
	DEFAULT_DEPTH = 128,
	DEFAULT_INLINE_BYTES = 220, /* more swells every queue entry */
	PING_DEPTH = 32,
	RING_REQUESTS = 64,
	PING_RECEIVES = 16,
	NOTE_RECEIVES = 8,
	STREAM_RECEIVES = 1024,
	SHARED_RECEIVES = 4096,
	RECEIVE_BATCH = 16,
	ENTRY_BYTES = 512, /* a generous price for one request, with its queue entries */
};

/* Enough to fill 800 Gb/s over an 80 us round trip, and little enough to drain soon on a slow link. */
#define IN_FLIGHT_BYTES (8 * MIB)
#define SIGNAL_BYTES (256 * KIB)

static void choose_roles(struct shape *shape, const struct abilities *can, struct stance stance)
{
	const struct settings *s = shape->settings;
	bool stream = shape->test == TEST_BW;
	bool both = stream	       ? s->bidir
		    : shape->open_loop ? op_takes_receive(shape->op)
				       : !op_fetches(shape->op);

	shape->dials = stance.dials;
	shape->leads = stance.dials != s->reverse;
	shape->sends = shape->leads || both;
	shape->peer_sends = !shape->leads || both;
	shape->foreign = stance.foreign;
	shape->lossy = s->qp_type != QP_RC;
	shape->acknowledged = op_fetches(shape->op) || (can->acknowledges && !shape->lossy);
	shape->fenced = stream && !stance.foreign &&
			(both || !shape->acknowledged || (shape->verifies && !op_fetches(shape->op)));
	shape->credited = stream && op_is_send(shape->op) && (s->credits || can->needs_credits);
	shape->polls = shape->sends || shape_receives(shape) || shape->fenced || can->needs_progress;
	shape->peer_polls =
		shape->peer_sends || op_takes_receive(shape->op) || shape->fenced || can->needs_progress;
	shape->greets = !stance.foreign && (stance.guarded || can->needs_greeting);
	shape->greets_every_queue = can->needs_greeting;
	shape->blank = !can->immediates;
}

uint64_t depth_for(const struct settings *s, uint64_t size_bytes, uint64_t most)
{
	uint64_t usual = clamp(IN_FLIGHT_BYTES / size_bytes, 2, MIN(DEFAULT_DEPTH, most));
	uint64_t unit = MAX(s->batch, given_or(s->signal_every, 1));

	return given_or(s->depth, roundup(MAX(usual, 2 * unit), unit));
}

static void choose_stream_posting(struct shape *shape, const struct abilities *can)
{
	const struct settings *s = shape->settings;

	shape->batch = s->batch;
	shape->depth = depth_for(s, shape->size_bytes, can->max_depth - SPARE_REQUESTS);
	/* Where completions may come in any order, a checked slot is safe to use again only if it was alone.
	 */
	if (shape->verifies && can->signals_all && (op_is_send(shape->op) || op_fetches(shape->op)))
		shape->depth = 1;
	uint64_t usual = clamp(SIGNAL_BYTES / shape->size_bytes, 1, shape->depth / 2);

	shape->signal_every = given_or(s->signal_every, MAX(usual / s->batch, 1) * s->batch);
	if (can->signals_all || shape->open_loop)
		shape->signal_every = 1;
	/* Only whole batches can be posted, which the loop gets for free from a ring of one batch. */
	shape->ring = shape->batch > shape->signal_every
			      ? shape->batch
			      : roundup(MIN(shape->depth / 2 + 1, RING_REQUESTS), shape->signal_every);
}

static void choose_posting(struct shape *shape, const struct abilities *can)
{
	const struct settings *s = shape->settings;
	uint64_t inline_limit = given_or(s->inline_bytes, DEFAULT_INLINE_BYTES);
	bool may_inline = !op_fetches(shape->op) && !memory_is_gpu(s->memory) && !s->mix.count && s->sge == 1;

	if (!shape->sends)
		return;
	/* A foreign peer sweeps its sizes on the same queues, so the small ones are provided for. */
	if (may_inline && (shape->size_bytes <= inline_limit || shape->foreign))
		shape->inline_bytes = MIN(shape->size_bytes, inline_limit);
	if (!shape_pings(shape)) {
		choose_stream_posting(shape, can);
		return;
	}
	shape->batch = 1;
	shape->depth = op_fetches(shape->op)
			       ? 1
			       : given_or(s->depth, MIN(PING_DEPTH, can->max_depth - SPARE_REQUESTS));
	shape->signal_every =
		can->signals_all ? 1 : MIN(given_or(s->signal_every, howmany(shape->depth, 2)), shape->depth);
	shape->ring = shape->signal_every;
}

static uint64_t receives_wanted(const struct shape *shape)
{
	const struct settings *s = shape->settings;
	uint64_t ahead = 2 * depth_for(s, shape->size_bytes, UNSET);

	if (!shape_receives(shape))
		return shape->fenced || (shape->lossy && !shape->foreign) || shape->greets ? NOTE_RECEIVES
											   : 0;
	if (shape_pings(shape))
		return PING_RECEIVES;
	/* Each checked receive needs a slot of its own, so those are kept few. */
	return shape->verifies ? ahead + NOTE_RECEIVES
			       : MAX(s->srq ? SHARED_RECEIVES : STREAM_RECEIVES, ahead);
}

/* Receives are as deep as the completion queue has room for, after the sends have had theirs. */
static int choose_receiving(struct shape *shape, const struct abilities *can, struct error *err)
{
	const struct settings *s = shape->settings;
	uint64_t queues = howmany(shape->queues, s->threads), sharers = s->srq ? queues : 1;
	uint64_t signalled = shape->sends ? howmany(shape->depth, shape->signal_every) : 0;
	uint64_t taken = queues * (signalled + SPARE_REQUESTS), rings = queues / sharers;
	uint64_t limit = s->srq ? can->max_shared_receives : can->max_depth, wanted = receives_wanted(shape);
	uint64_t room = taken < can->max_completions ? (can->max_completions - taken) / rings : 0;

	if (wanted)
		shape->recv_depth = MAX(2 * sharers, MIN(wanted, MIN(limit, room)));
	if (shape_receives(shape))
		shape->recv_depth = given_or(s->recv_depth, shape->recv_depth);
	shape->recv_batch = !shape_pings(shape) && shape_receives(shape)
				    ? clamp(shape->recv_depth / sharers / 8, 1, RECEIVE_BATCH)
				    : 1;
	if (s->tuning.recv_batch)
		shape->recv_batch = clamp(s->tuning.recv_batch, 1, shape->recv_depth);
	if (shape->recv_depth > limit)
		return unsupported(err, "the device's receive queues hold %" PRIu64 " requests", limit);
	if (taken + rings * shape->recv_depth > can->max_completions)
		return unsupported(err,
				   "the device's completion queues hold %u entries, and this needs %" PRIu64
				   "; lower --queues, --depth or --recv-depth",
				   can->max_completions, taken + rings * shape->recv_depth);
	return 0;
}

/* Both ends must come to the same layout, so it depends on nothing that a device says. */
static void lay_out_memory(struct shape *shape)
{
	const struct settings *s = shape->settings;
	uint64_t stride = shape_stride_bytes(shape), slots = 1;

	shape->regions =
		s->registrations != UNSET ? s->registrations / shape->queues : s->tuning.region_per_queue;
	if (s->working_set != UNSET)
		slots = s->working_set / shape->queues / stride;
	else if (shape->test == TEST_BW && !shape->verifies)
		slots = ROTATION_BYTES / stride;
	if (shape->verifies && !shape_watches(shape))
		slots = MAX(slots,
			    op_is_send(shape->op)
				    ? MAX(given_or(s->recv_depth, 0),
					  MAX(PING_RECEIVES,
					      2 * depth_for(s, shape->size_bytes, UNSET) + NOTE_RECEIVES))
			    : shape_pings(shape) ? 1
						 : depth_for(s, shape->size_bytes, UNSET));
	shape->region_slots = clamp(howmany(slots, MAX(shape->regions, 1)), 1, UINT32_MAX);
	shape->region_bytes = MAX(shape->region_slots * stride, roundup(s->tuning.area_bytes, CACHE_LINE));
	if (shape->test == TEST_BW)
		shape->region_bytes = MAX(shape->region_bytes, ROTATION_BYTES);
	if (shape->regions)
		shape->region_bytes = roundup(shape->region_bytes, REGION_ALIGNMENT);
	shape->area_bytes = shape->region_bytes * MAX(shape->regions, 1);
}

static struct shape shape_asked(const struct settings *s, const struct flow *flow, uint32_t size_bytes)
{
	double per_second = flow->rate ? rate_per_second(flow->rate, settings_mean_bytes(s, size_bytes))
				       : s->tuning.per_second;
	uint32_t queues = given_or(s->queues, s->threads);

	return (struct shape){
		.settings = s,
		.test = flow->test,
		.op = flow->op,
		.size_bytes = size_bytes,
		.largest_bytes = size_bytes,
		.queues = queues,
		.per_second = per_second / queues,
		.burst = MAX(s->tuning.burst, s->batch),
		.open_loop = flow->test == TEST_LAT && flow->rate,
		.loaded = flow->loaded,
		.verifies = s->verify,
		.varies = s->verify || s->mix.count || s->working_set != UNSET || s->registrations != UNSET,
	};
}

int shape_resolve(struct shape *shape, const struct settings *settings, const struct flow *flow,
		  const struct abilities *can, struct stance stance, struct error *err)
{
	bool cut = flow->shrinks && settings->qp_type == QP_UD && op_is_send(flow->op);

	*shape = shape_asked(settings, flow,
			     cut ? MIN(flow->size_bytes, can->datagram_bytes) : flow->size_bytes);
	choose_roles(shape, can, stance);
	if (shape_check(shape, can, err))
		return -1;
	choose_posting(shape, can);
	if (shape->depth + SPARE_REQUESTS > can->max_depth)
		return unsupported(err, "the device allows a depth of %u", can->max_depth - SPARE_REQUESTS);
	lay_out_memory(shape);
	return choose_receiving(shape, can, err);
}

void shape_resize(struct shape *shape, uint32_t size_bytes, const struct abilities *can)
{
	const struct settings *settings = shape->settings;
	struct settings fixed = *settings;

	fixed.depth = shape->depth;
	shape->settings = &fixed;
	shape->size_bytes = size_bytes;
	shape->per_second = settings->tuning.per_second / shape->queues;
	shape->burst = MAX(settings->tuning.burst, settings->batch);
	choose_posting(shape, can);
	shape->settings = settings;
}

struct shape shape_share(const struct shape *whole, unsigned index)
{
	uint64_t threads = whole->settings->threads;
	struct shape share = *whole;

	share.thread = index;
	share.all_queues = whole->queues;
	share.first_queue = (uint64_t)whole->queues * index / threads;
	share.queues = (uint64_t)whole->queues * (index + 1) / threads - share.first_queue;
	return share;
}

static uint64_t queue_memory_bytes(const struct settings *s, const struct flow *flow)
{
	struct shape shape = shape_asked(s, flow, flow->size_bytes);
	uint64_t depth = depth_for(s, flow->size_bytes, UNSET);
	uint64_t receives =
		op_takes_receive(flow->op) ? given_or(s->recv_depth, MAX(STREAM_RECEIVES, 2 * depth)) : 0;

	lay_out_memory(&shape);
	uint64_t each = 2 * (shape.area_bytes + s->verify * shape_stride_bytes(&shape)) +
			depth * (ENTRY_BYTES + s->sge * ENTRY_BYTES / 16) + receives * ENTRY_BYTES / 4;

	return (uint64_t)MIN((double)each * shape.queues, 0x1p61);
}

uint64_t shape_memory_bytes(const struct settings *s, const struct flow *flow)
{
	struct settings load = settings_for_load(s);
	struct flow bulk = flow_for_load(s);

	return queue_memory_bytes(s, flow) + (flow->loaded ? queue_memory_bytes(&load, &bulk) : 0);
}
