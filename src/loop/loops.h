/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The measured loops, written once. A transport includes this file and defines the functions
 * declared below, so that each gets its own instance with nothing called indirectly.
 */
#pragma once

#include "lib/histogram.h"
#include "loop/worker.h"

/*
 * Posts up to @count requests of the ring, from queue->cursor. With @last the final one must be
 * signalled. Returns how many were posted, or -1.
 */
static ALWAYS_INLINE int backend_post(struct lane *lane, struct queue *queue, uint32_t count, bool last);

/* The same for just the request at @cursor, as it was built. It is all that stands between two exchanges. */
static ALWAYS_INLINE int backend_post_one(struct lane *lane, struct queue *queue, uint32_t cursor);

/* Whether a post is complete when it returns, and gives no completion. */
static ALWAYS_INLINE bool backend_posts_at_once(const struct lane *lane);

/*
 * Reports each completion through lane_on_*(), and returns their number or -1. While @streaming it
 * also replaces the receives that were used; a ping-pong does that itself, off the measured path.
 */
static ALWAYS_INLINE int backend_poll(struct lane *lane, bool streaming);

/* Replaces a receive that @queue has used. */
static ALWAYS_INLINE int backend_replenish(struct lane *lane, struct queue *queue);

/* Whether a write can land while nobody polls. */
static ALWAYS_INLINE bool backend_lands_unpolled(void);

static ALWAYS_INLINE void count_posted(struct lane *lane, struct queue *queue, uint32_t posted)
{
	queue->left -= posted;
	queue->flying += posted;
	lane->posted += posted;
	if (backend_posts_at_once(lane))
		lane_count_completed(lane, queue, posted);
}

static ALWAYS_INLINE void move_cursor(const struct lane *lane, struct queue *queue, uint32_t posted)
{
	queue->cursor += posted;
	if (queue->cursor == lane->shape.ring || !queue->left)
		queue->cursor = 0;
}

static ALWAYS_INLINE int queue_post(struct lane *lane, struct queue *queue, uint32_t count)
{
	bool last = count >= queue->left;
	int posted = backend_post(lane, queue, last ? (uint32_t)queue->left : count, last);

	if (unlikely(posted < 0))
		return -1;
	count_posted(lane, queue, posted);
	move_cursor(lane, queue, posted);
	return posted;
}

static ALWAYS_INLINE int heed(struct lane *lane, enum lane_state state)
{
	return unlikely(lane_flags(lane)) ? lane_heed(lane, state) : 0;
}

static ALWAYS_INLINE void count_wait(struct lane *lane)
{
	enum { WAITS_PER_CLOCK_READ = 1024 };

	if (unlikely(++lane->waits % WAITS_PER_CLOCK_READ == 0))
		lane_on_wait(lane);
}

/* Posts for the queue that has waited longest. Returns how many requests, or -1. */
static ALWAYS_INLINE int stream_feed(struct lane *lane)
{
	struct queue *queue = lane->first_ready;
	uint32_t room = MIN(lane->shape.depth - queue->flying, lane->shape.ring - queue->cursor);
	int posted = likely(queue->left) ? queue_post(lane, queue, room) : 0;

	lane->first_ready = queue->next_ready;
	queue->ready = false;
	lane_enlist(lane, queue);
	return posted;
}

/* Keeps every queue full until each has posted what it had left, and all of that is complete. */
static int loop_stream(struct lane *lane)
{
	while (lane->first_ready || lane->completed != lane->posted) {
		uint64_t completed = lane->completed;
		int posted = lane->first_ready ? stream_feed(lane) : 0;
		int found = likely(posted >= 0) ? backend_poll(lane, true) : -1;

		if (unlikely(found < 0))
			return -1;
		lane_advance(lane, lane->completed - completed);
		lane->turns++;
		if (!(posted | found))
			count_wait(lane);
		if (unlikely(lane->completed >= lane->next_mark))
			lane_mark(lane);
		if (unlikely(lane_flags(lane))) {
			bool awaits = !lane->first_ready && lane->completed != lane->posted;
			int rc = lane_heed(lane, posted + found ? LANE_BUSY
						 : awaits	? LANE_IDLE
								: LANE_BLOCKED);

			if (rc)
				return rc;
		}
	}
	return 0;
}

/* Takes in what arrives, until that is a note or the goal is reached. */
static int loop_sink(struct lane *lane)
{
	while (!lane->noted && lane->received < lane->goal) {
		uint64_t received = lane->received;
		int found = backend_poll(lane, true);

		if (unlikely(found < 0))
			return -1;
		lane_advance(lane,
			     lane->received - received); /* our own notes' completions are no progress */
		if (!found)
			count_wait(lane);
		int rc = heed(lane, found ? LANE_BUSY : LANE_IDLE);

		if (unlikely(rc))
			return rc;
	}
	return 0;
}

static int loop_poll(struct lane *lane)
{
	return backend_poll(lane, !shape_pings(&lane->shape));
}

static int loop_post(struct lane *lane, struct queue *queue)
{
	return queue_post(lane, queue, 1);
}

/* How one end of a ping-pong learns that the other has answered. */
enum signal { BY_COMPLETION, BY_RECEIVE, BY_LAST_BYTE };

/* If @patient, it spins right here for as long as nothing comes and no flag is set. */
static ALWAYS_INLINE int poll_one(struct lane *lane, enum lane_state otherwise, const bool patient)
{
	int found;

	do
		found = backend_poll(lane, false);
	while (!found && patient && !lane_flags(lane));
	return likely(found > 0) ? 0 : found < 0 ? -1 : heed(lane, otherwise);
}

static __attribute__((noinline)) int post_when_possible(struct lane *lane, struct queue *queue)
{
	for (;;) {
		int posted = queue->flying < lane->shape.depth ? loop_post(lane, queue) : 0;

		if (posted)
			return posted < 0 ? -1 : 0;
		int rc = poll_one(lane, LANE_BLOCKED, false);

		if (rc)
			return rc;
	}
}

static ALWAYS_INLINE int post_one(struct lane *lane, struct queue *queue, const enum signal signal)
{
	int posted = 0;

	if (signal == BY_LAST_BYTE)
		queue->source[lane->shape.size_bytes - 1] = queue->serial;
	/* A read or an atomic has a ring of one request, always signalled, and its predecessor is complete.
	 */
	if (likely(!lane->shape.varies) &&
	    (signal == BY_COMPLETION || likely(queue->left > 1 && queue->flying < lane->shape.depth)))
		posted = backend_post_one(lane, queue, signal == BY_COMPLETION ? 0 : queue->cursor);
	if (unlikely(posted != 1))
		return posted ? -1 : post_when_possible(lane, queue);
	count_posted(lane, queue, 1);
	if (signal != BY_COMPLETION)
		move_cursor(lane, queue, 1);
	return 0;
}

static ALWAYS_INLINE uint8_t last_byte(const struct lane *lane, const struct queue *queue)
{
	return __atomic_load_n(&queue->target[lane->shape.size_bytes - 1], __ATOMIC_ACQUIRE);
}

/* While a byte is watched, completions matter so little that most turns of the wait skip the poll. */
static ALWAYS_INLINE int watch_once(struct lane *lane, uint32_t *spins)
{
	enum { SPINS_PER_POLL = 4096 };

	if (backend_lands_unpolled() && likely(++*spins % SPINS_PER_POLL))
		return heed(lane, LANE_IDLE);
	return poll_one(lane, LANE_IDLE, false);
}

/* No completion announces a watched write. */
static ALWAYS_INLINE int on_watched_write(struct lane *lane, struct queue *queue, const enum signal signal)
{
	return signal == BY_LAST_BYTE && unlikely(lane->after_arrival) ? lane->after_arrival(lane, queue) : 0;
}

/* Housekeeping for a message that has been answered, done while the answer is in flight. */
static ALWAYS_INLINE int tidy_up(struct lane *lane, struct queue *used, const struct queue *posted,
				 const enum signal signal)
{
	if (signal == BY_RECEIVE && used)
		return backend_replenish(lane, used);
	if (signal == BY_LAST_BYTE && posted->flying > lane->shape.signal_every)
		return backend_poll(lane, false) < 0 ? -1 : 0;
	return 0;
}

static ALWAYS_INLINE int await_answer(struct lane *lane, struct queue *queue, const enum signal signal)
{
	uint8_t serial = queue->serial + lane->serial_lead;
	uint32_t spins = 0;
	int rc = 0;

	lane->waiting_since_ns = 0;
	while (likely(!rc) && (signal == BY_COMPLETION ? queue->flying != 0
			       : signal == BY_RECEIVE  ? !lane->arrival
						       : last_byte(lane, queue) != serial))
		rc = signal == BY_LAST_BYTE ? watch_once(lane, &spins) : poll_one(lane, LANE_IDLE, true);
	return rc ?: on_watched_write(lane, queue, signal);
}

static ALWAYS_INLINE uint64_t without_clock(const struct lane *lane, uint64_t ticks)
{
	return likely(ticks >= lane->clock_cost_ticks) ? ticks - lane->clock_cost_ticks : 0;
}

static ALWAYS_INLINE void record_sample(struct lane *lane, uint64_t ticks)
{
	hist_record_at(lane->hist, HIST_PRECISION, ticks);
	lane_log(lane, ticks);
}

/*
 * The clock is read between an answer and the next post, and a sample is the gap between two readings. So it
 * holds all of its exchange, however late either reading is. It is recorded while the next is in flight.
 */
static ALWAYS_INLINE int ping(struct lane *lane, const enum signal signal)
{
	uint64_t stamp = rdmm_clock_read(&lane->clock), unstamped = 0;
	struct queue *used = NULL;
	int rc = 0;

	for (struct queue *queue = lane->turn; likely(queue->left); queue = lane->turn = queue->neighbour) {
		queue->serial += signal == BY_LAST_BYTE;
		if (likely(unstamped == lane->stamp_every)) {
			uint64_t now = rdmm_clock_read(&lane->clock);

			rc = post_one(lane, queue, signal);
			record_sample(lane, without_clock(lane, now - stamp));
			stamp = now;
			lane->exchanges += unstamped;
			unstamped = 0;
		} else {
			rc = post_one(lane, queue, signal);
		}
		lane_advance(lane, 1);
		rc = rc ?: tidy_up(lane, used, queue, signal) ?: heed(lane, LANE_BUSY) ?: await_answer(lane, queue, signal);
		if (unlikely(rc)) {
			lane->exchanges += unstamped;
			return rc;
		}
		unstamped++;
		used = signal == BY_RECEIVE ? lane->arrival : queue;
		lane->arrival = NULL;
	}
	if (!unstamped)
		return 0;
	uint64_t ticks = without_clock(lane, rdmm_clock_read(&lane->clock) - stamp);

	/* Scaling a short last batch up would magnify any error in the clock's cost, so it errs on the long
	 * side. */
	if (unstamped < lane->stamp_every)
		ticks += lane->clock_cost_ticks / 8;
	record_sample(lane, (uint64_t)((long double)ticks * lane->stamp_every / unstamped));
	lane->exchanges += unstamped;
	return signal == BY_RECEIVE ? backend_replenish(lane, used) : 0;
}

/* Makes exchanges, a queue at a time, until they have none left or an answer fails to come. */
static int loop_ping(struct lane *lane)
{
	if (op_fetches(lane->shape.op))
		return ping(lane, BY_COMPLETION);
	return shape_watches(&lane->shape) ? ping(lane, BY_LAST_BYTE) : ping(lane, BY_RECEIVE);
}

static ALWAYS_INLINE int pong(struct lane *lane, const enum signal signal)
{
	for (uint32_t spins = 0;;) {
		struct queue *queue = signal == BY_RECEIVE ? lane->arrival : lane->turn;
		int rc;

		if (signal == BY_RECEIVE ? !queue : last_byte(lane, queue) == queue->serial) {
			if (unlikely(lane->noted))
				return 0;
			rc = signal == BY_RECEIVE ? poll_one(lane, LANE_IDLE, true)
						  : watch_once(lane, &spins);
		} else {
			if (signal == BY_LAST_BYTE)
				queue->serial = last_byte(lane, queue);
			lane->arrival = NULL;
			rc = on_watched_write(lane, queue, signal) ?: post_one(lane, queue, signal) ?: tidy_up(lane, queue, queue, signal);
			lane->turn = queue->neighbour;
			lane_advance(lane, 1);
			spins = 0;
		}
		if (unlikely(rc))
			return rc;
	}
}

/* Answers each message with one like it, until a note has come and nothing before it is unanswered. */
static int loop_pong(struct lane *lane)
{
	return shape_watches(&lane->shape) ? pong(lane, BY_LAST_BYTE) : pong(lane, BY_RECEIVE);
}

static int loop_await(struct lane *lane)
{
	if (shape_watches(&lane->shape))
		return await_answer(lane, lane->turn, BY_LAST_BYTE);
	int rc = await_answer(lane, lane->turn, BY_RECEIVE);

	lane->arrival = NULL;
	return rc ?: backend_replenish(lane, lane->turn);
}

static int loop_answer(struct lane *lane)
{
	struct queue *queue = lane->turn;

	if (shape_watches(&lane->shape))
		queue->source[lane->shape.size_bytes - 1] = ++queue->serial;
	return post_when_possible(lane, queue);
}

#define LOOPS(note_function, sleep_function)                                                                 \
	{                                                                                                    \
		loop_stream, loop_sink, loop_ping, loop_pong, loop_await, loop_answer, loop_post, loop_poll, \
			note_function, sleep_function                                                        \
	}
