/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks every delivered byte. */
#include "loop/verify.h"

#include "loop/walk.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A datagram may follow any number of lost ones, so this many later patterns are tried. */
enum { MOST_LOST_IN_A_ROW = 1 << 20 };
#define STRAGGLER_NS (200 * MILLISECOND)

static uint64_t seed_of(const struct lane *lane, const struct queue *queue, uint64_t number)
{
	return (uint64_t)(lane->shape.first_queue + queue_index(lane, queue) + 1) << 47 ^ number;
}

/* The same on either byte order, and different in nearly every byte from any other seed's or place's. */
static uint64_t pattern_word(uint64_t seed, uint64_t index)
{
	uint64_t word = (seed * 0x9e3779b97f4a7c15 + index) * 0xd6e8feb86659fd93;

	return htole64(word ^ word >> 32);
}

static void make_pattern(uint64_t *words, uint64_t seed, uint32_t bytes)
{
	for (size_t i = 0; i < howmany(bytes, sizeof *words); i++)
		words[i] = pattern_word(seed, i);
}

/* A watched last byte carries the turn instead. */
static uint32_t patterned_bytes(const struct lane *lane, struct cut cut)
{
	return cut.bytes - shape_watches(&lane->shape);
}

static int corrupt(struct lane *lane, const struct queue *queue, uint64_t number, size_t offset,
		   unsigned found, unsigned expected)
{
	return fail(&lane->error, "corrupt",
		    "suspect the adapters' firmware, the PCIe links and the hosts' memory",
		    "message %" PRIu64 " of queue %u is corrupt at offset %zu: 0x%02x where 0x%02x was due",
		    number + 1, lane->shape.first_queue + queue_index(lane, queue), offset, found, expected);
}

/* The second half of lane->scratch. The first holds what is expected. */
static uint8_t *room_for_copy(const struct lane *lane)
{
	return (uint8_t *)lane->scratch + lane->stride_bytes;
}

/* Compares @bytes at @place with what lane->scratch holds. */
static int compare(struct lane *lane, const struct queue *queue, uint64_t number, const struct buffer *buffer,
		   const uint8_t *place, uint32_t bytes)
{
	const uint8_t *expected = (const uint8_t *)lane->scratch;
	const uint8_t *found = buffer_view(buffer, place, bytes, room_for_copy(lane), &lane->error);
	size_t offset = 0;

	if (!found || memcmp(found, expected, bytes) == 0)
		return found ? 0 : -1;
	while (offset + 1 < bytes && found[offset] == expected[offset])
		offset++;
	return corrupt(lane, queue, number, offset, found[offset], expected[offset]);
}

/* What a fetch must bring back, in lane->scratch. */
static void expect_fetch(struct lane *lane, const struct queue *queue, uint64_t number, struct cut cut)
{
	if (op_is_atomic(lane->shape.op))
		*lane->scratch = walk_lap(lane, number);
	else
		make_pattern(lane->scratch, seed_of(lane, queue, cut.offset), cut.bytes);
}

/* A fetch's slot is given the opposite of what must come, so that one that brings nothing shows. */
static int before_post(struct lane *lane, struct queue *queue, uint64_t number)
{
	struct cut cut = walk_cut(lane, number);

	if (op_fetches(lane->shape.op)) {
		expect_fetch(lane, queue, number, cut);
		for (size_t i = 0; i < howmany(cut.bytes, sizeof *lane->scratch); i++)
			lane->scratch[i] = ~lane->scratch[i];
	} else {
		make_pattern(lane->scratch, seed_of(lane, queue, number), cut.bytes);
	}
	return buffer_put(&lane->source, queue->source + cut.offset, lane->scratch,
			  patterned_bytes(lane, cut), &lane->error);
}

static int check_fetches(struct lane *lane, struct queue *queue)
{
	for (; queue->checked < queue->completed; queue->checked++) {
		struct cut cut = walk_cut(lane, queue->checked);

		expect_fetch(lane, queue, queue->checked, cut);
		if (compare(lane, queue, queue->checked, &lane->source, queue->source + cut.offset,
			    cut.bytes))
			return -1;
	}
	return 0;
}

/* Skips the numbers of messages that were lost, if the one at @place starts like a later one. */
static void skip_losses(struct lane *lane, struct queue *queue, const uint8_t *place)
{
	uint32_t bytes = MIN(patterned_bytes(lane, walk_cut(lane, 0)), sizeof(uint64_t));
	uint8_t copy[sizeof(uint64_t)];
	const uint8_t *start = buffer_view(&lane->target, place, bytes, copy, &lane->error);

	for (uint64_t number = queue->checked; start && number < queue->checked + MOST_LOST_IN_A_ROW;
	     number++) {
		if (memcmp(start, &(uint64_t){ pattern_word(seed_of(lane, queue, number), 0) }, bytes) == 0) {
			queue->checked = number;
			return;
		}
	}
}

/* With adaptive routing, and on EFA, a watched last byte can land before the rest of its message. */
static int await_stragglers(struct lane *lane, const uint8_t *place, uint32_t bytes)
{
	/* On bytes that are still landing, memcmp() can find a difference, look again and answer "equal". */
	uint8_t *still = room_for_copy(lane);

	for (uint64_t until_ns = 0; memcmp(memcpy(still, place, bytes), lane->scratch, bytes) != 0;) {
		uint64_t now_ns = rdmm_monotonic_ns();

		until_ns = until_ns ?: now_ns + STRAGGLER_NS;
		if (now_ns > until_ns)
			break;
		if (lane->loops->poll(lane) < 0)
			return -1;
	}
	return 0;
}

static int check_next(struct lane *lane, struct queue *queue, uint64_t offset)
{
	const uint8_t *place = queue->target + offset + shape_header_bytes(&lane->shape);

	if (lane->shape.lossy)
		skip_losses(lane, queue, place);
	uint64_t number = queue->checked++;
	struct cut cut = walk_cut(lane, number);

	make_pattern(lane->scratch, seed_of(lane, queue, number), cut.bytes);
	if (shape_watches(&lane->shape) && await_stragglers(lane, place, patterned_bytes(lane, cut)))
		return -1;
	return compare(lane, queue, number, &lane->target, place, patterned_bytes(lane, cut));
}

/* A send lands where the oldest receive pointed, and notes take their turn at those too. */
static int check_arrival(struct lane *lane, struct queue *queue)
{
	bool sent = op_is_send(lane->shape.op);

	return check_next(lane, queue,
			  walk_cut(lane, sent ? queue->received + queue->notes - 1 : queue->checked).offset);
}

static int check_writes(struct lane *lane, struct queue *queue, uint32_t word)
{
	if (word & NOTE_CHECKED) {
		queue->awaits_check = false;
		return 0;
	}
	if (((word - queue->checked) & NOTE_NUMBER) > lane->shape.region_slots * MAX(lane->shape.regions, 1))
		return fail(&lane->error, "protocol", NULL,
			    "the peer asked for a check of more than there is room for");
	while ((queue->checked ^ word) & NOTE_NUMBER)
		if (check_next(lane, queue, walk_cut(lane, queue->checked).offset))
			return -1;
	queue->owed_note = NOTE_CHECK | NOTE_CHECKED;
	lane->flags |= LANE_OWES;
	lane_advance(lane, 1);
	return 0;
}

static int fill_for_reads(struct lane *lane)
{
	const struct shape *shape = &lane->shape;

	for_each_queue(queue, lane) {
		for (uint64_t number = 0; number < (uint64_t)shape->region_slots * MAX(shape->regions, 1);
		     number++) {
			uint64_t offset = walk_cut(lane, number).offset;

			make_pattern(lane->scratch, seed_of(lane, queue, offset), shape->size_bytes);
			if (buffer_put(&lane->target, queue->target + offset, lane->scratch,
				       shape->size_bytes, &lane->error))
				return -1;
			lane_advance(lane, 1);
		}
	}
	return 0;
}

static bool writes_in_rounds(const struct shape *shape)
{
	return shape->verifies && shape->test == TEST_BW && !op_is_send(shape->op) && !op_fetches(shape->op);
}

int verify_start(struct lane *lane)
{
	lane->scratch = malloc(2 * (size_t)lane->stride_bytes);
	if (!lane->scratch)
		return fail_memory(&lane->error);
	lane->before_post = before_post;
	if (op_fetches(lane->shape.op))
		lane->after_completion = check_fetches;
	else if (writes_in_rounds(&lane->shape))
		lane->after_check_note = check_writes;
	else
		lane->after_arrival = check_arrival;
	return lane->shape.op == OP_READ && lane->shape.peer_sends ? fill_for_reads(lane) : 0;
}

static int have_checked(struct lane *lane)
{
	int rc = 0;

	for_each_queue(queue, lane) {
		int sent = 0;

		while (!rc && queue->awaits_check &&
		       !(sent = lane_try_note(lane, queue, NOTE_CHECK | (queue->completed & NOTE_NUMBER))))
			rc = lane_tick_over(lane);
		if (sent < 0)
			return -1;
	}
	for_each_queue(queue, lane)
		while (!rc && queue->awaits_check)
			rc = lane_tick_over(lane);
	return rc;
}

/* Each queue gets as many requests as it has slots. Returns whether any got one. */
static bool give_round(struct lane *lane)
{
	uint64_t slots = (uint64_t)lane->shape.region_slots * MAX(lane->shape.regions, 1);
	bool any = false;

	for_each_queue(queue, lane) {
		queue->left = MIN(queue->held, slots);
		queue->held -= queue->left;
		queue->awaits_check = queue->left;
		any |= queue->awaits_check;
		lane_enlist(lane, queue);
	}
	return any;
}

int verify_stream(struct lane *lane)
{
	int rc = 0;

	if (!writes_in_rounds(&lane->shape))
		return lane->loops->stream(lane);
	for_each_queue(queue, lane)
		queue->held = queue->left;
	while (!rc && !lane->winding_down && give_round(lane))
		rc = lane->loops->stream(lane) ?: have_checked(lane);
	return rc;
}
