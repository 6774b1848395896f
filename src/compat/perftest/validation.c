/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The target buffer has the marks of all QPs; for each a count of the chunks that have been checked; for each
 * a count of the messages written; and then each QP's ring, or for reads a message of each pattern. A
 * writer's area has a cache line for what an atomic operation returns, and then a message of each pattern.
 */
#include "compat/perftest/validation.h"

#include "compat/perftest/rules.h"
#include "compat/perftest/warn.h"
#include "loop/flags.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATTERNS = 3, MOST_RING_CHUNKS = 24, WORD_BYTES = sizeof(uint64_t), PIECE_BYTES = 64 * KIB };
#define LEAST_CHUNK_BYTES (64 * KIB)
#define MOST_CHUNK_BYTES (8 * MIB)

/* A multiple of the depth, if one is between the two limits. */
static uint64_t choose_chunk_messages(uint64_t size_bytes, uint64_t depth)
{
	uint64_t most = MOST_CHUNK_BYTES / size_bytes;

	if (most < depth)
		return MAX(most, 1);
	return roundup(howmany(LEAST_CHUNK_BYTES, size_bytes), depth);
}

static uint64_t choose_ring_chunks(uint64_t chunk_bytes, const struct perftest_params *p)
{
	uint64_t chunks = 12;

	for (uint64_t limit = 128 * KIB; limit <= 8 * MIB && chunk_bytes >= limit; limit *= 4)
		chunks -= 2;
	if (p->queues <= 2)
		chunks *= 2;
	else if (p->queues <= 4)
		chunks += chunks / 2;
	if (p->op == OP_READ)
		chunks += chunks / 2;
	return MIN(chunks, MOST_RING_CHUNKS);
}

static uint64_t chunk_bytes(const struct validation *v)
{
	return v->chunk_messages * v->params->size_bytes;
}

void validation_plan(struct validation *v, const struct options *o, const struct perftest_params *p,
		     bool peer_is_ours)
{
	uint64_t depth = MIN(p->tx_depth, params_counted(p) ? p->count : UNSET);

	*v = (struct validation){ o, p, choose_chunk_messages(p->size_bytes, depth),
				  .writer_waits = peer_is_ours };
	v->ring_chunks = choose_ring_chunks(chunk_bytes(v), p);
	if (o->validation_debug)
		output_warn("each QP has a ring of %" PRIu64 " chunks of %" PRIu64 " messages",
			    v->ring_chunks, v->chunk_messages);
}

uint64_t validation_area_bytes(const struct validation *v, uint64_t depth)
{
	const struct perftest_params *p = v->params;
	uint64_t words_bytes = CACHE_LINE + (v->ring_chunks + 2) * WORD_BYTES;
	uint64_t messages = PATTERNS;

	if (p->op == OP_READ && (p->bidir || plays_client(v->options)))
		messages = MAX(messages, depth);
	if (p->op == OP_WRITE && (p->bidir || !plays_client(v->options)))
		messages = v->ring_chunks * v->chunk_messages;
	return words_bytes + messages * p->size_bytes;
}

/* These four are offsets in the target buffer of either end. */
static uint64_t mark_offset(const struct validation *v, uint64_t qp, uint64_t chunk)
{
	return (qp * v->ring_chunks + chunk % v->ring_chunks) * WORD_BYTES;
}

static uint64_t count_offset(const struct validation *v, uint64_t qp)
{
	return mark_offset(v, v->params->queues, 0) + qp * WORD_BYTES;
}

static uint64_t written_offset(const struct validation *v, uint64_t qp)
{
	return count_offset(v, v->params->queues) + qp * WORD_BYTES;
}

static uint64_t data_offset(const struct validation *v, uint64_t qp)
{
	uint64_t ring_bytes = v->params->op == OP_WRITE ? v->ring_chunks * chunk_bytes(v) : 0;

	return roundup(written_offset(v, v->params->queues), CACHE_LINE) + qp * ring_bytes;
}

static uint8_t pattern_of(uint64_t lap)
{
	return lap % PATTERNS + 1;
}

static int put_patterns(struct validation *v, const struct buffer *buffer, uint8_t *place, struct error *err)
{
	uint64_t size_bytes = v->params->size_bytes;

	for (uint64_t lap = 0; lap < PATTERNS; lap++) {
		memset(v->copy, pattern_of(lap), MIN(size_bytes, PIECE_BYTES));
		for (uint64_t at = 0; at < size_bytes; at += PIECE_BYTES)
			if (buffer_put(buffer, place + lap * size_bytes + at, v->copy,
				       MIN(size_bytes - at, PIECE_BYTES), err))
				return -1;
	}
	return 0;
}

static int get_words(const struct buffer *buffer, const uint8_t *place, uint64_t *words, size_t count,
		     struct error *err)
{
	const uint8_t *view = buffer_view(buffer, place, count * WORD_BYTES, (uint8_t *)words, err);

	for (size_t i = 0; view && i < count; i++)
		words[i] = __atomic_load_n((const uint64_t *)(const void *)view + i, __ATOMIC_ACQUIRE);
	return view ? 0 : -1;
}

struct wrong_byte {
	uint64_t offset; /* UNSET if there is none */
	uint8_t found, expected;
};

/* The bytes may be changing, so the one that is reported is read only once. */
static struct wrong_byte find_wrong_byte(struct validation *v, const struct buffer *buffer,
					 const uint8_t *place, uint64_t bytes, uint8_t expected)
{
	for (uint64_t at = 0; at < bytes; at += PIECE_BYTES) {
		size_t count = MIN(bytes - at, PIECE_BYTES);
		const uint8_t *piece = buffer_view(buffer, place + at, count, v->copy, &v->error);

		if (!piece || (piece[0] == expected && memcmp(piece, piece + 1, count - 1) == 0))
			continue;
		for (size_t i = 0; i < count; i++) {
			uint8_t found = __atomic_load_n(&piece[i], __ATOMIC_RELAXED);

			if (found != expected)
				return (struct wrong_byte){ at + i, found, expected };
		}
	}
	return (struct wrong_byte){ UNSET };
}

/* The run goes on, so that both ends keep their figures. @wrong counts from the start of message @first. */
static void blame(struct validation *v, uint64_t qp, uint64_t first, struct wrong_byte wrong)
{
	uint64_t size_bytes = v->params->size_bytes;
	const char *remedy = "suspect the adapters' firmware, the PCIe links and the hosts' memory";

	if (v->params->op == OP_WRITE && !v->writer_waits && wrong.found <= PATTERNS)
		remedy = "check that both ends have the same -t";
	error_set(&v->error, "corrupt", remedy,
		  "message %" PRIu64 " of QP %" PRIu64 " is corrupt at offset %" PRIu64
		  ": 0x%02x where 0x%02x was due",
		  first + wrong.offset / size_bytes + 1, qp, wrong.offset % size_bytes, wrong.found,
		  wrong.expected);
}

/* The reader. Its ring has a slot for each read in flight, and a lap of that ring reads one pattern. */

static struct msg_place place_read(struct worker *worker, uint64_t number)
{
	uint64_t size_bytes = worker->cfg.size_bytes, slots = worker->cfg.depth;

	return (struct msg_place){ number % slots * size_bytes, number / slots % PATTERNS * size_bytes };
}

static int check_reads(struct worker *worker, struct queue *queue)
{
	struct validation *v = worker->hook_data;

	for (; queue->checked < queue->completed; queue->checked++) {
		const uint8_t *place = queue->source + place_read(worker, queue->checked).local_offset;
		struct wrong_byte wrong = find_wrong_byte(v, &worker->source, place, worker->cfg.size_bytes,
							  pattern_of(queue->checked / worker->cfg.depth));

		if (wrong.offset != UNSET)
			blame(v, queue_index(worker, queue), queue->checked, wrong);
		v->checked_bytes += worker->cfg.size_bytes;
	}
	return 0;
}

/* The writer, which posts a chunk at a time. */

static struct msg_place place_write(struct worker *worker, uint64_t number)
{
	const struct validation *v = worker->hook_data;
	uint64_t size_bytes = worker->cfg.size_bytes, slots = v->ring_chunks * v->chunk_messages;

	return (struct msg_place){ CACHE_LINE + number / slots % PATTERNS * size_bytes,
				   number % slots * size_bytes };
}

static int await_atomic(struct worker *worker, const struct queue *queue)
{
	while (queue->sync_inflight)
		if (worker_poll_once(worker))
			return -1;
	return 0;
}

static int add_at_peer(struct validation *v, struct queue *queue, uint64_t offset, uint64_t amount)
{
	if (await_atomic(v->worker, queue))
		return -1;
	return v->transport->post_fetch_add(v->worker, queue, v->peer_marks + offset, amount);
}

/* Until the next round of writes can reach no chunk that the target has yet to check. */
static int await_room(struct validation *v, struct queue *queue)
{
	struct worker *worker = v->worker;
	uint32_t qp = queue_index(worker, queue);
	uint64_t *checked = &v->written[qp].checked;

	while (v->writer_waits && howmany(queue->completed, v->chunk_messages) >= *checked + v->ring_chunks)
		if (add_at_peer(v, queue, count_offset(v, qp), 0) || await_atomic(worker, queue) ||
		    get_words(&worker->source, queue->source, checked, 1, &worker->error))
			return -1;
	return 0;
}

/* A timed run may end within a chunk, which no mark tells of. perftest's target has no place for this count.
 */
static int tell_of_part(struct validation *v, struct queue *queue)
{
	uint32_t qp = queue_index(v->worker, queue);
	uint64_t untold = queue->completed - v->written[qp].told_messages;

	if (!v->writer_waits || params_counted(v->params) || !untold ||
	    queue->completed % v->chunk_messages == 0)
		return 0;
	v->written[qp].told_messages += untold;
	return add_at_peer(v, queue, written_offset(v, qp), untold);
}

static int mark_chunks(struct worker *worker)
{
	struct validation *v = worker->hook_data;

	for_each_queue(queue, worker) {
		uint32_t qp = queue_index(worker, queue);

		while (v->written[qp].marked < queue->completed / v->chunk_messages)
			if (add_at_peer(v, queue, mark_offset(v, qp, v->written[qp].marked++), 1))
				return -1;
		if (tell_of_part(v, queue))
			return -1;
	}
	for_each_queue(queue, worker)
		if (await_room(v, queue) || await_atomic(worker, queue))
			return -1;
	return 0;
}

/* The target of writes. */

static uint64_t chunks_marked(struct validation *v, uint64_t qp)
{
	const struct buffer *target = &v->worker->target;
	uint64_t marks[MOST_RING_CHUNKS] = { 0 }, sum = 0;

	get_words(target, target->base + mark_offset(v, qp, 0), marks, v->ring_chunks, &v->error);
	for (size_t i = 0; i < v->ring_chunks; i++)
		sum += marks[i];
	return sum;
}

/* perftest's writer may have come round again. Its writes can pass the last of its marks. */
static bool is_overwritten(struct validation *v, uint64_t qp, uint64_t chunk, struct wrong_byte wrong)
{
	bool is_pattern = wrong.found >= pattern_of(0) && wrong.found <= PATTERNS;

	return !v->writer_waits && is_pattern && chunks_marked(v, qp) + 1 >= chunk + v->ring_chunks;
}

static void check_chunk(struct validation *v, uint64_t qp, uint64_t messages)
{
	const struct buffer *target = &v->worker->target;
	uint64_t chunk = v->next_chunk[qp]++, bytes = messages * v->params->size_bytes;
	const uint8_t *place = target->base + data_offset(v, qp) + chunk % v->ring_chunks * chunk_bytes(v);
	struct wrong_byte wrong =
		find_wrong_byte(v, target, place, bytes, pattern_of(chunk / v->ring_chunks));

	if (wrong.offset != UNSET && is_overwritten(v, qp, chunk, wrong)) {
		v->overwritten_chunks++;
		return;
	}
	if (wrong.offset != UNSET)
		blame(v, qp, chunk * v->chunk_messages, wrong);
	v->checked_bytes += bytes;
	buffer_put(target, target->base + count_offset(v, qp), &v->next_chunk[qp], WORD_BYTES, &v->error);
}

/* Checks the next full chunk of each QP. Returns whether there was one. */
static bool check_marked_chunks(struct validation *v)
{
	bool found = false;

	for (uint64_t qp = 0; qp < v->params->queues; qp++) {
		uint64_t marked = chunks_marked(v, qp), *next = &v->next_chunk[qp];

		if (marked > *next + v->ring_chunks) {
			v->overwritten_chunks += marked - v->ring_chunks - *next;
			*next = marked - v->ring_chunks;
		}
		if (*next < marked) {
			check_chunk(v, qp, v->chunk_messages);
			found = true;
		}
	}
	return found;
}

static void *watch_marks(void *argument)
{
	struct validation *v = argument;

	while (!v->stopping)
		if (!check_marked_chunks(v))
			sched_yield();
	return NULL;
}

/* Of a timed run, it may leave out chunks that are full, and is 0 if the writer is perftest's. */
static uint64_t messages_written(struct validation *v, uint64_t qp)
{
	const struct buffer *target = &v->worker->target;
	uint64_t told = 0;

	if (params_counted(v->params))
		return v->params->count;
	get_words(target, target->base + written_offset(v, qp), &told, 1, &v->error);
	return told;
}

/* No mark tells of a last chunk that is not full, but a count does. */
static void check_rest(struct validation *v)
{
	while (check_marked_chunks(v))
		;
	for (uint64_t qp = 0; qp < v->params->queues; qp++) {
		uint64_t count = messages_written(v, qp);

		while (v->next_chunk[qp] * v->chunk_messages < count && !error_held(&v->error))
			check_chunk(v, qp,
				    MIN(count - v->next_chunk[qp] * v->chunk_messages, v->chunk_messages));
	}
	if (!v->writer_waits && !params_counted(v->params))
		output_warn("up to %" PRIu64
			    " last messages of each QP were not checked, since perftest does not "
			    "tell of a chunk that is not full",
			    v->chunk_messages - 1);
}

static int open_source(struct validation *v, struct error *err)
{
	struct worker *worker = v->worker;

	worker->hook_data = v;
	if (v->params->op == OP_READ) {
		worker->place = place_read;
		worker->after_completion = check_reads;
		return 0;
	}
	worker->place = place_write;
	worker->after_round = mark_chunks;
	worker->round_messages = v->chunk_messages;
	for_each_queue(queue, worker)
		if (put_patterns(v, &worker->source, queue->source + CACHE_LINE, err))
			return -1;
	return 0;
}

/* perftest's reader adds to the marks too, and takes what it finds there for the number of its lap, from 1.
 */
static int open_target(struct validation *v, struct error *err)
{
	const struct buffer *target = &v->worker->target;
	uint64_t first = v->params->op == OP_READ;

	v->own_marks = (uintptr_t)target->base;
	for (uint64_t at = 0; at < data_offset(v, 0); at += WORD_BYTES)
		if (buffer_put(target, target->base + at, &first, WORD_BYTES, err))
			return -1;
	if (v->params->op == OP_READ)
		return put_patterns(v, target, target->base + data_offset(v, 0), err);
	int cause = pthread_create(&v->thread, NULL, watch_marks, v);

	v->has_thread = !cause;
	return cause ? fail(err, "system", NULL, "cannot start a thread to check the data: %s",
			    strerror(cause))
		     : 0;
}

int validation_start(struct validation *v, struct test_side *side, struct error *err)
{
	v->worker = side->threads[0].worker;
	v->transport = side->rails->device.transport;
	v->written = calloc(v->params->queues, sizeof *v->written);
	v->next_chunk = calloc(v->params->queues, sizeof *v->next_chunk);
	v->copy = malloc(PIECE_BYTES);
	if (!v->written || !v->next_chunk || !v->copy)
		return fail_memory(err);
	if (side->cfg.sends && open_source(v, err))
		return -1;
	return side->cfg.peer_sends ? open_target(v, err) : 0;
}

void validation_describe(const struct validation *v, struct address *ours)
{
	for (uint64_t qp = 0; v->own_marks && qp < ours->queue_count; qp++)
		ours->queues[qp].memory = v->own_marks + data_offset(v, qp);
}

void validation_stop(struct validation *v)
{
	v->stopping = true;
	if (v->has_thread)
		pthread_join(v->thread, NULL);
	v->has_thread = false;
}

static bool checks_here(const struct validation *v)
{
	if (!v->worker)
		return false;
	return v->params->op == OP_READ ? v->worker->cfg.sends : v->worker->cfg.peer_sends;
}

void validation_finish(struct validation *v, struct error *verdict)
{
	validation_stop(v);
	if (!checks_here(v))
		return;
	if (v->params->op == OP_WRITE)
		check_rest(v);
	if (!v->checked_bytes)
		error_set(&v->error, "nothing_delivered", "run for longer",
			  "no chunk of data could be checked");
	if (v->overwritten_chunks)
		output_warn("%" PRIu64 " chunks were not checked, since perftest wrote over them first",
			    v->overwritten_chunks);
	if (!error_held(&v->error))
		return;
	fprintf(stderr, "VALIDATION: FAILED - %s\n", v->error.message);
	*verdict = v->error;
}

/* What perftest calls chunks in this line are messages. */
void validation_print(const struct validation *v)
{
	if (!checks_here(v) || error_held(&v->error))
		return;
	fputs("VALIDATION: PASSED", stdout);
	if (v->params->bidir)
		fputs(plays_client(v->options) ? " (CLIENT)" : " (SERVER)", stdout);
	printf(" - %" PRIu64 " chunks, %" PRIu64 " bytes", v->checked_bytes / v->params->size_bytes,
	       v->checked_bytes);
	if (v->overwritten_chunks)
		printf(" [races=0, retries=0, skips=%" PRIu64 ", queue_full=0, stale_work=0]",
		       v->overwritten_chunks);
	putchar('\n');
}

void validation_free(struct validation *v)
{
	free(v->written);
	free(v->next_chunk);
	free(v->copy);
}
