/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks every delivered byte. */
#include "loop/verify.h"

#include "loop/flags.h"
#include "loop/walk.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A datagram may follow any number of lost ones, so this many later patterns are tried. */
enum { MOST_LOST_IN_A_ROW = 1 << 20 };

static uint64_t slot_count(const struct worker *worker)
{
	return (uint64_t)worker->cfg.region_slots * MAX(worker->cfg.regions, 1);
}

static uint64_t seed_of(const struct worker *worker, const struct queue *queue, uint64_t number)
{
	return (uint64_t)(worker->cfg.first_queue + queue_index(worker, queue) + 1) << 47 ^ number;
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
static uint32_t patterned_bytes(const struct worker *worker, struct msg_slot slot)
{
	return slot.bytes - config_watches(&worker->cfg);
}

static int corrupt(struct worker *worker, const struct queue *queue, uint64_t number, size_t offset,
		   unsigned found, unsigned expected)
{
	return fail(&worker->error, "corrupt",
		    "suspect the adapters' firmware, the PCIe links and the hosts' memory",
		    "message %" PRIu64 " of QP %u is corrupt at offset %zu: 0x%02x where 0x%02x was due",
		    number + 1, worker->cfg.first_queue + queue_index(worker, queue), offset, found,
		    expected);
}

/* The second half of worker->scratch. The first holds what is expected. */
static uint8_t *room_for_copy(const struct worker *worker)
{
	return (uint8_t *)worker->scratch + worker->stride_bytes;
}

/* Compares @bytes at @place with what worker->scratch holds. */
static int compare(struct worker *worker, const struct queue *queue, uint64_t number,
		   const struct buffer *buffer, const uint8_t *place, uint32_t bytes)
{
	const uint8_t *expected = (const uint8_t *)worker->scratch;
	const uint8_t *found = buffer_view(buffer, place, bytes, room_for_copy(worker), &worker->error);
	size_t offset = 0;

	if (!found || memcmp(found, expected, bytes) == 0)
		return found ? 0 : -1;
	while (offset + 1 < bytes && found[offset] == expected[offset])
		offset++;
	return corrupt(worker, queue, number, offset, found[offset], expected[offset]);
}

/* What a fetch must bring back, in worker->scratch. */
static void expect_fetch(struct worker *worker, const struct queue *queue, uint64_t number,
			 struct msg_slot slot)
{
	if (op_is_atomic(worker->cfg.op))
		*worker->scratch = walk_lap(worker, number);
	else
		make_pattern(worker->scratch, seed_of(worker, queue, slot.offset), slot.bytes);
}

/* A fetch's slot is given the opposite of what must come, so that one that brings nothing shows. */
static int before_post(struct worker *worker, struct queue *queue, uint64_t number)
{
	struct msg_slot slot = walk_slot(worker, number);

	if (op_fetches(worker->cfg.op)) {
		expect_fetch(worker, queue, number, slot);
		for (size_t i = 0; i < howmany(slot.bytes, sizeof *worker->scratch); i++)
			worker->scratch[i] = ~worker->scratch[i];
	} else {
		make_pattern(worker->scratch, seed_of(worker, queue, number), slot.bytes);
	}
	return buffer_put(&worker->source, queue->source + slot.offset, worker->scratch,
			  patterned_bytes(worker, slot), &worker->error);
}

static int check_fetches(struct worker *worker, struct queue *queue)
{
	for (; queue->checked < queue->completed; queue->checked++) {
		struct msg_slot slot = walk_slot(worker, queue->checked);

		expect_fetch(worker, queue, queue->checked, slot);
		if (compare(worker, queue, queue->checked, &worker->source, queue->source + slot.offset,
			    slot.bytes))
			return -1;
	}
	return 0;
}

/* Skips the numbers of messages that were lost, if the one at @place starts like a later one. */
static void skip_losses(struct worker *worker, struct queue *queue, const uint8_t *place)
{
	uint32_t bytes = MIN(patterned_bytes(worker, walk_slot(worker, 0)), sizeof(uint64_t));
	uint8_t copy[sizeof(uint64_t)];
	const uint8_t *start = buffer_view(&worker->target, place, bytes, copy, &worker->error);

	for (uint64_t number = queue->checked; start && number < queue->checked + MOST_LOST_IN_A_ROW;
	     number++) {
		if (memcmp(start, &(uint64_t){ pattern_word(seed_of(worker, queue, number), 0) }, bytes) ==
		    0) {
			queue->checked = number;
			return;
		}
	}
}

/* Whether @found has a byte that is neither this message's nor that of the one before it in its slot. */
static bool shows_damage(const struct worker *worker, const struct queue *queue, uint64_t number,
			 const uint8_t *found, uint32_t bytes)
{
	const uint8_t *expected = (const uint8_t *)worker->scratch;

	if (worker->cfg.lossy || number < slot_count(worker))
		return false;
	uint64_t seed_before = seed_of(worker, queue, number - slot_count(worker));

	for (size_t i = 0; i < bytes; i++) {
		uint64_t before = pattern_word(seed_before, i / sizeof before);

		if (found[i] != expected[i] && found[i] != ((const uint8_t *)&before)[i % sizeof before])
			return true;
	}
	return false;
}

/*
 * With adaptive routing, and on EFA, a watched last byte can land before the rest of its message. If a packet
 * has to be resent, that is seconds before.
 */
static int await_late_bytes(struct worker *worker, const struct queue *queue, uint64_t number,
			    const uint8_t *place, uint32_t bytes)
{
	/* On bytes that are still landing, memcmp() can find a difference, look again and answer "equal". */
	uint8_t *still = room_for_copy(worker);

	for (uint64_t until_ns = 0; memcmp(memcpy(still, place, bytes), worker->scratch, bytes) != 0;) {
		uint64_t now_ns = rdmm_monotonic_ns();

		until_ns = until_ns ?: now_ns + worker->cfg.settings->timeout_ns / 2;
		if (now_ns > until_ns || shows_damage(worker, queue, number, still, bytes))
			break;
		if (worker->loops->poll(worker) < 0)
			return -1;
	}
	return 0;
}

static int check_next(struct worker *worker, struct queue *queue, uint64_t offset)
{
	const uint8_t *place = queue->target + offset + config_header_bytes(&worker->cfg);

	if (worker->cfg.lossy)
		skip_losses(worker, queue, place);
	uint64_t number = queue->checked++;
	struct msg_slot slot = walk_slot(worker, number);

	make_pattern(worker->scratch, seed_of(worker, queue, number), slot.bytes);
	if (config_watches(&worker->cfg) &&
	    await_late_bytes(worker, queue, number, place, patterned_bytes(worker, slot)))
		return -1;
	return compare(worker, queue, number, &worker->target, place, patterned_bytes(worker, slot));
}

/* A send lands where the oldest receive pointed, and sync messages take their turn at those too. */
static int check_arrival(struct worker *worker, struct queue *queue)
{
	bool sent = op_is_send(worker->cfg.op);

	return check_next(
		worker, queue,
		walk_slot(worker, sent ? queue->received + queue->syncs_received - 1 : queue->checked)
			.offset);
}

/* The lowest number still to come whose message starts like the one at @place; or else the lowest of all. */
static uint64_t identify(struct worker *worker, const struct queue *queue, const uint8_t *place)
{
	const struct test_config *cfg = &worker->cfg;
	bool one_at_a_time = config_pings(cfg) || cfg->settings->mix.count;
	uint64_t window = one_at_a_time ? 0 : 2 * depth_for(cfg->settings, cfg->size_bytes, UNSET);
	uint32_t bytes = MIN(cfg->size_bytes, sizeof(uint64_t));
	uint8_t copy[sizeof(uint64_t)];
	const uint8_t *start = buffer_view(&worker->target, place, bytes, copy, &worker->error);

	for (uint64_t number = queue->checked; start && number < queue->checked + window; number++) {
		uint64_t word = pattern_word(seed_of(worker, queue, number), 0);

		if (!queue->seen[number % slot_count(worker)] && memcmp(start, &word, bytes) == 0)
			return number;
	}
	return queue->checked;
}

/* Any message may be in any receive, and each must come once. */
static int check_unordered_arrival(struct worker *worker, struct queue *queue)
{
	const uint8_t *place = queue->target + worker->receive_id / CACHE_LINE * CACHE_LINE;
	uint64_t number = identify(worker, queue, place);
	uint32_t bytes = walk_slot(worker, number).bytes;

	queue->seen[number % slot_count(worker)] = true;
	while (queue->seen[queue->checked % slot_count(worker)])
		queue->seen[queue->checked++ % slot_count(worker)] = false;
	make_pattern(worker->scratch, seed_of(worker, queue, number), bytes);
	return compare(worker, queue, number, &worker->target, place, bytes);
}

static int check_writes(struct worker *worker, struct queue *queue, uint32_t word)
{
	if (word & SYNC_CHECKED) {
		queue->awaits_check = false;
		return 0;
	}
	if (((word - queue->checked) & SYNC_NUMBER) > slot_count(worker))
		return fail(&worker->error, "protocol", NULL,
			    "the peer asked for a check of more than there is room for");
	while ((queue->checked ^ word) & SYNC_NUMBER)
		if (check_next(worker, queue, walk_slot(worker, queue->checked).offset))
			return -1;
	queue->pending_sync = SYNC_CHECK | SYNC_CHECKED;
	worker->flags |= WORKER_SYNC_PENDING;
	worker_advance(worker, 1);
	return 0;
}

static int fill_for_reads(struct worker *worker)
{
	const struct test_config *cfg = &worker->cfg;

	for_each_queue(queue, worker) {
		for (uint64_t number = 0; number < slot_count(worker); number++) {
			uint64_t offset = walk_slot(worker, number).offset;

			make_pattern(worker->scratch, seed_of(worker, queue, offset), cfg->size_bytes);
			if (buffer_put(&worker->target, queue->target + offset, worker->scratch,
				       cfg->size_bytes, &worker->error))
				return -1;
			worker_advance(worker, 1);
		}
	}
	return 0;
}

static bool writes_in_rounds(const struct test_config *cfg)
{
	return cfg->verifies && cfg->test == TEST_BW && !op_is_send(cfg->op) && !op_fetches(cfg->op);
}

/* Completions that come in any order tell which slots are done with only once all have come. */
static bool posts_in_rounds(const struct test_config *cfg)
{
	return writes_in_rounds(cfg) || (cfg->verifies && cfg->test == TEST_BW && cfg->unordered);
}

/* Asks the target to check what has been written, and waits until it has. */
static int request_checks(struct worker *worker)
{
	for_each_queue(queue, worker)
		if (queue->awaits_check &&
		    worker_send_sync(worker, queue, SYNC_CHECK | (queue->completed & SYNC_NUMBER)))
			return -1;
	for_each_queue(queue, worker)
		while (queue->awaits_check)
			if (worker_poll_once(worker))
				return -1;
	return 0;
}

/* Sends have been checked as they arrived. */
static int check_round(struct worker *worker)
{
	if (writes_in_rounds(&worker->cfg))
		return request_checks(worker);
	for_each_queue(queue, worker)
		if (op_fetches(worker->cfg.op) && check_fetches(worker, queue))
			return -1;
	return 0;
}

static int allocate_scratch(struct worker *worker)
{
	size_t pattern_bytes = 2 * (size_t)worker->stride_bytes;
	size_t seen_count = config_tracks_receives(&worker->cfg) ? slot_count(worker) : 0;

	worker->scratch = calloc(pattern_bytes + worker->cfg.queues * seen_count * sizeof(bool), 1);
	if (!worker->scratch)
		return fail_memory(&worker->error);
	for_each_queue(queue, worker)
		queue->seen = (bool *)((char *)worker->scratch + pattern_bytes) +
			      queue_index(worker, queue) * seen_count;
	return 0;
}

int verify_start(struct worker *worker)
{
	if (allocate_scratch(worker))
		return -1;
	worker->before_post = before_post;
	if (posts_in_rounds(&worker->cfg)) {
		worker->after_round = check_round;
		worker->round_messages = op_is_send(worker->cfg.op) ? worker->cfg.depth : slot_count(worker);
	}
	if (op_fetches(worker->cfg.op))
		worker->after_completion = posts_in_rounds(&worker->cfg) ? NULL : check_fetches;
	else if (writes_in_rounds(&worker->cfg))
		worker->after_check_sync = check_writes;
	else if (config_tracks_receives(&worker->cfg))
		worker->after_arrival = check_unordered_arrival;
	else
		worker->after_arrival = check_arrival;
	return worker->cfg.op == OP_READ && worker->cfg.peer_sends ? fill_for_reads(worker) : 0;
}

/* Returns whether any QP got a request. */
static bool give_round(struct worker *worker)
{
	bool any = false;

	for_each_queue(queue, worker) {
		queue->left = MIN(queue->held, worker->round_messages);
		queue->held -= queue->left;
		queue->awaits_check = queue->left;
		any |= queue->awaits_check;
		worker_make_ready(worker, queue);
	}
	return any;
}

int verify_stream(struct worker *worker)
{
	if (!worker->after_round)
		return worker->loops->stream(worker);
	for_each_queue(queue, worker)
		queue->held = queue->left;
	while (!worker->winding_down && give_round(worker))
		if (worker->loops->stream(worker) || worker->after_round(worker))
			return -1;
	return 0;
}
