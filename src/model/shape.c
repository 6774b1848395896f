/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses what the user left open, from the flow and from what the device can do. */
#include "model/shape.h"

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

#define unsupported(err, ...) fail(err, "unsupported", NULL, __VA_ARGS__)

static int check_operation(const struct shape *shape, const struct abilities *can, struct error *err)
{
	const struct settings *s = shape->settings;

	if (!qp_type_carries(s->qp_type, shape->op))
		return unsupported(err, "%s queue pairs cannot carry it", s->qp_type == QP_UC ? "UC" : "UD");
	if (s->qp_type != QP_RC && !can->unreliable_types)
		return unsupported(err, "the device has only reliable connections");
	if (op_is_atomic(shape->op) && !can->atomics)
		return unsupported(err, "the device has no atomic operations");
	if (op_has_immediate(shape->op) && !can->immediates)
		return unsupported(err, "the device has no immediate data");
	if (s->qp_type == QP_UD && shape->size_bytes > can->datagram_bytes)
		return unsupported(err, "a datagram holds at most the MTU, %u bytes", can->datagram_bytes);
	if (shape->size_bytes > can->max_message_bytes)
		return unsupported(err, "the device's largest message is %s",
				   show_bytes(can->max_message_bytes).text);
	if (s->events && shape_watches(shape))
		return unsupported(err, "a plain write raises no event at its target; use write-imm");
	if (s->srq && !can->max_shared_receives)
		return unsupported(err, "the device has no shared receive queues");
	if (shape->queues > can->max_queues)
		return unsupported(err, "the device allows %u queues", can->max_queues);
	return 0;
}

static void choose_roles(struct shape *shape, const struct abilities *can, struct stance stance)
{
	const struct settings *s = shape->settings;
	bool stream = shape->test == TEST_BW, both = stream ? s->bidir : !op_fetches(shape->op);

	shape->dials = stance.dials;
	shape->leads = stance.dials != s->reverse;
	shape->sends = shape->leads || both;
	shape->peer_sends = !shape->leads || both;
	shape->lossy = s->qp_type != QP_RC;
	shape->acknowledged = op_fetches(shape->op) || (can->acknowledges && !shape->lossy);
	shape->foreign = stance.foreign;
	shape->fenced = stream && !stance.foreign && (both || !shape->acknowledged);
	shape->credited = stream && op_is_send(shape->op) && (s->credits || can->needs_credits);
	shape->polls = shape->sends || shape_receives(shape) || shape->fenced || can->needs_progress;
	shape->greets = !stance.foreign && (stance.guarded || can->needs_greeting);
	shape->greets_every_queue = can->needs_greeting;
	shape->blank = !can->immediates;
}

static void choose_stream_posting(struct shape *shape, const struct abilities *can)
{
	const struct settings *s = shape->settings;
	uint64_t usual = clamp(IN_FLIGHT_BYTES / shape->size_bytes, 2,
			       MIN(DEFAULT_DEPTH, can->max_depth - SPARE_REQUESTS));
	uint64_t unit = MAX(s->batch, given_or(s->signal_every, 1));

	shape->per_second = s->tuning.per_second / shape->queues;
	shape->burst = MAX(s->tuning.burst, 1);
	shape->batch = s->batch;
	shape->depth = given_or(s->depth, roundup(MAX(usual, 2 * unit), unit));
	usual = clamp(SIGNAL_BYTES / shape->size_bytes, 1, shape->depth / 2);
	shape->signal_every = given_or(s->signal_every, MAX(usual / s->batch, 1) * s->batch);
	if (can->signals_all)
		shape->signal_every = 1;
	/* Only whole batches can be posted, which the loop gets for free from a ring of one batch. */
	shape->ring = shape->batch > shape->signal_every
			      ? shape->batch
			      : roundup(MIN(shape->depth / 2 + 1, RING_REQUESTS), shape->signal_every);
}

static void choose_posting(struct shape *shape, const struct abilities *can)
{
	uint64_t inline_limit = given_or(shape->settings->inline_bytes, DEFAULT_INLINE_BYTES);

	if (!shape->sends)
		return;
	/* A foreign peer sweeps its sizes on the same queues, so the small ones are provided for. */
	if (!op_fetches(shape->op) && (shape->size_bytes <= inline_limit || shape->foreign))
		shape->inline_bytes = MIN(shape->size_bytes, inline_limit);
	if (shape->test == TEST_BW) {
		choose_stream_posting(shape, can);
		return;
	}
	shape->batch = 1;
	shape->depth = given_or(shape->settings->depth, MIN(PING_DEPTH, can->max_depth - SPARE_REQUESTS));
	if (op_fetches(shape->op))
		shape->depth = 1;
	shape->signal_every =
		MIN(given_or(shape->settings->signal_every, howmany(shape->depth, 2)), shape->depth);
	if (can->signals_all)
		shape->signal_every = 1;
	shape->ring = shape->signal_every;
}

/* Receives are as deep as the completion queue has room for, after the sends have had theirs. */
static int choose_receiving(struct shape *shape, const struct abilities *can, struct error *err)
{
	const struct settings *s = shape->settings;
	uint64_t queues = howmany(shape->queues, s->threads), sharers = s->srq ? queues : 1;
	uint64_t signalled = shape->sends ? howmany(shape->depth, shape->signal_every) : 0;
	uint64_t taken = queues * (signalled + SPARE_REQUESTS), rings = queues / sharers;
	uint64_t limit = s->srq ? can->max_shared_receives : can->max_depth;
	uint64_t room = taken < can->max_completions ? (can->max_completions - taken) / rings : 0;
	uint64_t least = 2 * sharers, wanted = 0;

	if (shape_receives(shape) && shape->test == TEST_BW)
		wanted = MAX(s->srq ? SHARED_RECEIVES : STREAM_RECEIVES, 2 * given_or(s->depth, 1));
	else if (shape_receives(shape))
		wanted = PING_RECEIVES;
	else if (shape->fenced || (shape->lossy && !shape->foreign) || shape->greets)
		wanted = NOTE_RECEIVES;
	if (wanted)
		shape->recv_depth = MAX(least, MIN(wanted, MIN(limit, room)));
	if (shape_receives(shape))
		shape->recv_depth = given_or(s->recv_depth, shape->recv_depth);
	shape->recv_batch = shape->test == TEST_BW && shape_receives(shape)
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

static uint64_t area_bytes(enum test test, uint64_t size_bytes)
{
	return MAX(roundup(size_bytes, CACHE_LINE), test == TEST_BW ? ROTATION_BYTES : 0);
}

int shape_resolve(struct shape *shape, const struct settings *settings, const struct flow *flow,
		  const struct abilities *can, struct stance stance, struct error *err)
{
	*shape = (struct shape){
		.settings = settings,
		.test = flow->test,
		.op = flow->op,
		.size_bytes = flow->size_bytes,
		.queues = given_or(settings->queues, settings->threads),
	};
	if (flow->shrinks && settings->qp_type == QP_UD && op_is_send(flow->op))
		shape->size_bytes = MIN(shape->size_bytes, can->datagram_bytes);
	shape->largest_bytes = shape->size_bytes;
	if (check_operation(shape, can, err))
		return -1;
	choose_roles(shape, can, stance);
	choose_posting(shape, can);
	if (shape->depth + SPARE_REQUESTS > can->max_depth)
		return unsupported(err, "the device allows a depth of %u", can->max_depth - SPARE_REQUESTS);
	shape->area_bytes = area_bytes(flow->test, (uint64_t)shape->size_bytes + shape_header_bytes(shape));
	shape->area_bytes = MAX(shape->area_bytes, roundup(settings->tuning.area_bytes, CACHE_LINE));
	if (settings->tuning.region_per_queue)
		shape->area_bytes = roundup(shape->area_bytes, (uint64_t)getpagesize());
	return choose_receiving(shape, can, err);
}

void shape_resize(struct shape *shape, uint32_t size_bytes, const struct abilities *can)
{
	const struct settings *settings = shape->settings;
	struct settings fixed = *settings;

	fixed.depth = shape->depth;
	shape->settings = &fixed;
	shape->size_bytes = size_bytes;
	choose_posting(shape, can);
	shape->settings = settings;
}

struct shape shape_share(const struct shape *whole, unsigned index)
{
	uint64_t threads = whole->settings->threads;
	struct shape share = *whole;

	share.first_queue = (uint64_t)whole->queues * index / threads;
	share.queues = (uint64_t)whole->queues * (index + 1) / threads - share.first_queue;
	return share;
}

uint64_t shape_memory_bytes(const struct settings *s, const struct flow *flow)
{
	uint64_t usual = MAX(DEFAULT_DEPTH, 2 * MAX(s->batch, given_or(s->signal_every, 1)));
	uint64_t depth = given_or(s->depth, usual);
	uint64_t receives =
		op_takes_receive(flow->op) ? given_or(s->recv_depth, MAX(STREAM_RECEIVES, 2 * depth)) : 0;

	return given_or(s->queues, s->threads) * (2 * area_bytes(flow->test, flow->size_bytes + GRH_BYTES) +
						  depth * ENTRY_BYTES + receives * ENTRY_BYTES / 4);
}
