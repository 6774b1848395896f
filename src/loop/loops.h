/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The measured loops, written once. A transport includes this file and defines the functions
 * declared below, so that each gets its own instance with nothing called indirectly.
 */
#pragma once

#include "loop/flags.h"
#include "loop/records.h"
#include "loop/slowest.h"

/*
 * Posts up to @count requests of the ring, from queue->cursor. With @last the final one must be
 * signalled. Returns how many were posted, or -1.
 */
static ALWAYS_INLINE int backend_post(struct worker *worker, struct queue *queue, uint32_t count, bool last);

/* The same for just the request at @cursor, as it was built. It is all that stands between two exchanges. */
static ALWAYS_INLINE int backend_post_one(struct worker *worker, struct queue *queue, uint32_t cursor);

/* Whether a post is complete when it returns, and gives no completion. */
static ALWAYS_INLINE bool backend_posts_at_once(const struct worker *worker);

/*
 * Reports each completion through worker_on_*(), and returns their number or -1. While @streaming it
 * also replaces the receives that were used; a ping-pong does that itself, off the measured path.
 */
static ALWAYS_INLINE int backend_poll(struct worker *worker, bool streaming);

/* Replaces a receive that @queue has used. */
static ALWAYS_INLINE int backend_replenish(struct worker *worker, struct queue *queue);

/* Whether a write can land while nobody polls. */
static ALWAYS_INLINE bool backend_lands_unpolled(void);

static ALWAYS_INLINE void count_posted(struct worker *worker, struct queue *queue, uint32_t posted)
{
	queue->left -= posted;
	queue->inflight += posted;
	worker->posted += posted;
	if (backend_posts_at_once(worker))
		worker_count_completed(worker, queue, posted);
}

static ALWAYS_INLINE void move_cursor(const struct worker *worker, struct queue *queue, uint32_t posted)
{
	queue->cursor += posted;
	if (queue->cursor == worker->cfg.ring || !queue->left)
		queue->cursor = 0;
}

static ALWAYS_INLINE int queue_post(struct worker *worker, struct queue *queue, uint32_t count)
{
	bool last = count >= queue->left;
	int posted = backend_post(worker, queue, last ? (uint32_t)queue->left : count, last);

	if (unlikely(posted < 0))
		return -1;
	count_posted(worker, queue, posted);
	move_cursor(worker, queue, posted);
	return posted;
}

static ALWAYS_INLINE int check_flags(struct worker *worker, enum worker_state state)
{
	return unlikely(worker_flags(worker)) ? worker_check_flags(worker, state) : 0;
}

static ALWAYS_INLINE void count_wait(struct worker *worker)
{
	enum { WAITS_PER_CLOCK_READ = 1024 };

	if (unlikely(++worker->waits % WAITS_PER_CLOCK_READ == 0))
		worker_on_wait(worker);
}

/* Posts for the QP that has waited longest. Returns how many requests, or -1. */
static ALWAYS_INLINE int stream_feed(struct worker *worker)
{
	struct queue *queue = worker->first_ready;
	uint32_t room = MIN(worker->cfg.depth - queue->inflight, worker->cfg.ring - queue->cursor);
	int posted = likely(queue->left) ? queue_post(worker, queue, room) : 0;

	worker->first_ready = queue->next_ready;
	queue->ready = false;
	worker_make_ready(worker, queue);
	return posted;
}

static ALWAYS_INLINE enum worker_state stream_state(const struct worker *worker, int work_done)
{
	if (work_done)
		return WORKER_BUSY;
	return !worker->first_ready && worker->completed != worker->posted ? WORKER_IDLE : WORKER_BLOCKED;
}

/* Keeps every QP full until each has posted what it had left, and all of that is complete. */
static int loop_stream(struct worker *worker)
{
	while (worker->first_ready || worker->completed != worker->posted) {
		uint64_t completed = worker->completed;
		int posted = worker->first_ready ? stream_feed(worker) : 0;
		int found = likely(posted >= 0) ? backend_poll(worker, true) : -1;

		if (unlikely(found < 0))
			return -1;
		worker_advance(worker, worker->completed - completed);
		worker->turns++;
		if (!(posted | found))
			count_wait(worker);
		if (unlikely(worker->completed >= worker->next_mark))
			worker_mark(worker);
		if (unlikely(worker_flags(worker)) &&
		    worker_check_flags(worker, stream_state(worker, posted + found)))
			return -1;
	}
	return 0;
}

/* Takes in what arrives, until that is a sync message or the goal is reached. */
static int loop_sink(struct worker *worker)
{
	while (!worker->sync_arrival && worker->received < worker->goal) {
		uint64_t received = worker->received;
		int found = backend_poll(worker, true);

		if (unlikely(found < 0))
			return -1;
		/* The completions of our own sync messages are no progress. */
		worker_advance(worker, worker->received - received);
		if (!found)
			count_wait(worker);
		if (unlikely(check_flags(worker, found ? WORKER_BUSY : WORKER_IDLE)))
			return -1;
	}
	return 0;
}

static int loop_poll(struct worker *worker)
{
	return backend_poll(worker, !config_pings(&worker->cfg));
}

static int loop_post(struct worker *worker, struct queue *queue)
{
	return queue_post(worker, queue, 1);
}

/* How one end of a ping-pong learns that the other has answered. */
enum signal { BY_COMPLETION, BY_RECEIVE, BY_LAST_BYTE };

/* If @spins, it stays right here for as long as nothing comes and no flag is set. */
static ALWAYS_INLINE int poll_one(struct worker *worker, enum worker_state otherwise, const bool spins)
{
	int found;

	do
		found = backend_poll(worker, false);
	while (!found && spins && !worker_flags(worker));
	if (likely(found > 0))
		return 0;
	return found < 0 ? -1 : check_flags(worker, otherwise);
}

static __attribute__((noinline)) int post_when_possible(struct worker *worker, struct queue *queue)
{
	for (;;) {
		int posted = queue->inflight < worker->cfg.depth ? loop_post(worker, queue) : 0;

		if (posted)
			return posted < 0 ? -1 : 0;
		if (poll_one(worker, WORKER_BLOCKED, false))
			return -1;
	}
}

static ALWAYS_INLINE int post_one(struct worker *worker, struct queue *queue, const enum signal signal)
{
	int posted = 0;

	if (signal == BY_LAST_BYTE)
		queue->source[worker->cfg.size_bytes - 1] = queue->serial;
	/* A read or an atomic has a ring of one request, always signalled, and the last is complete. */
	if (likely(!worker->cfg.varies) &&
	    (signal == BY_COMPLETION || likely(queue->left > 1 && queue->inflight < worker->cfg.depth)))
		posted = backend_post_one(worker, queue, signal == BY_COMPLETION ? 0 : queue->cursor);
	if (unlikely(posted != 1))
		return posted ? -1 : post_when_possible(worker, queue);
	count_posted(worker, queue, 1);
	if (signal != BY_COMPLETION)
		move_cursor(worker, queue, 1);
	return 0;
}

static ALWAYS_INLINE uint8_t last_byte(const struct worker *worker, const struct queue *queue)
{
	return __atomic_load_n(&queue->target[worker->cfg.size_bytes - 1], __ATOMIC_ACQUIRE);
}

/* While a byte is watched, completions matter so little that most turns of the wait skip the poll. */
static ALWAYS_INLINE int watch_once(struct worker *worker, uint32_t *spins)
{
	enum { SPINS_PER_POLL = 4096 };

	if (backend_lands_unpolled() && likely(++*spins % SPINS_PER_POLL))
		return check_flags(worker, WORKER_IDLE);
	return poll_one(worker, WORKER_IDLE, false);
}

/* No completion announces a watched write. */
static ALWAYS_INLINE int on_watched_write(struct worker *worker, struct queue *queue,
					  const enum signal signal)
{
	return signal == BY_LAST_BYTE && unlikely(worker->after_arrival)
		       ? worker->after_arrival(worker, queue)
		       : 0;
}

/* Housekeeping for a message that has been answered, done while the answer is in flight. */
static ALWAYS_INLINE int housekeep(struct worker *worker, struct queue *used, const struct queue *posted,
				   const enum signal signal)
{
	if (signal == BY_RECEIVE && used)
		return backend_replenish(worker, used);
	if (signal == BY_LAST_BYTE && posted->inflight > worker->cfg.signal_every)
		return backend_poll(worker, false) < 0 ? -1 : 0;
	return 0;
}

static ALWAYS_INLINE bool is_answered(const struct worker *worker, const struct queue *queue, uint8_t serial,
				      const enum signal signal)
{
	if (signal == BY_COMPLETION)
		return !queue->inflight;
	return signal == BY_RECEIVE ? worker->arrival != NULL : last_byte(worker, queue) == serial;
}

static ALWAYS_INLINE int await_answer(struct worker *worker, struct queue *queue, const enum signal signal)
{
	uint8_t serial = queue->serial + worker->serial_lead;

	worker->waiting_since_ns = 0;
	for (uint32_t spins = 0; !is_answered(worker, queue, serial, signal);)
		if (unlikely(signal == BY_LAST_BYTE ? watch_once(worker, &spins)
						    : poll_one(worker, WORKER_IDLE, true)))
			return -1;
	return on_watched_write(worker, queue, signal);
}

static ALWAYS_INLINE uint64_t without_clock(const struct worker *worker, uint64_t ticks)
{
	return likely(ticks >= worker->clock_cost_ticks) ? ticks - worker->clock_cost_ticks : 0;
}

static ALWAYS_INLINE void record_sample(struct worker *worker, uint64_t ticks, uint64_t ended_ticks)
{
	worker_record(worker, ticks, ended_ticks);
	worker_log(worker, ticks);
}

/*
 * The clock is read between an answer and the next post, and a sample is the gap between two readings. So it
 * holds all of its exchange, however late either reading is. It is recorded while the next is in flight.
 */
static ALWAYS_INLINE int ping(struct worker *worker, const enum signal signal)
{
	uint64_t stamp = rdmm_clock_read(&worker->clock), unstamped = 0;
	struct queue *used = NULL;
	int rc = 0;

	for (struct queue *queue = worker->turn; likely(queue->left);
	     queue = worker->turn = queue->neighbour) {
		queue->serial += signal == BY_LAST_BYTE;
		if (likely(unstamped == worker->stamp_every)) {
			uint64_t now = rdmm_clock_read(&worker->clock);

			rc = post_one(worker, queue, signal);
			record_sample(worker, without_clock(worker, now - stamp), now);
			stamp = now;
			worker->exchanges += unstamped;
			unstamped = 0;
		} else {
			rc = post_one(worker, queue, signal);
		}
		worker_advance(worker, 1);
		if (unlikely(rc || housekeep(worker, used, queue, signal) ||
			     check_flags(worker, WORKER_BUSY) || await_answer(worker, queue, signal))) {
			worker->exchanges += unstamped;
			return -1;
		}
		unstamped++;
		used = signal == BY_RECEIVE ? worker->arrival : queue;
		worker->arrival = NULL;
	}
	if (!unstamped)
		return 0;
	uint64_t ticks = without_clock(worker, rdmm_clock_read(&worker->clock) - stamp);

	/* Scaling a short last batch up magnifies any error in the clock's cost, so it errs long. */
	if (unstamped < worker->stamp_every)
		ticks += worker->clock_cost_ticks / 8;
	record_sample(worker, (uint64_t)((long double)ticks * worker->stamp_every / unstamped),
		      stamp + ticks);
	worker->exchanges += unstamped;
	return signal == BY_RECEIVE ? backend_replenish(worker, used) : 0;
}

/* Makes exchanges, a QP at a time, until they have none left or an answer fails to come. */
static int loop_ping(struct worker *worker)
{
	if (op_fetches(worker->cfg.op))
		return ping(worker, BY_COMPLETION);
	return config_watches(&worker->cfg) ? ping(worker, BY_LAST_BYTE) : ping(worker, BY_RECEIVE);
}

static ALWAYS_INLINE int pong(struct worker *worker, const enum signal signal)
{
	for (uint32_t spins = 0;;) {
		struct queue *queue = signal == BY_RECEIVE ? worker->arrival : worker->turn;
		int rc;

		if (signal == BY_RECEIVE ? !queue : last_byte(worker, queue) == queue->serial) {
			if (unlikely(worker->sync_arrival))
				return 0;
			rc = signal == BY_RECEIVE ? poll_one(worker, WORKER_IDLE, true)
						  : watch_once(worker, &spins);
		} else {
			if (signal == BY_LAST_BYTE)
				queue->serial = last_byte(worker, queue);
			worker->arrival = NULL;
			rc = on_watched_write(worker, queue, signal) || post_one(worker, queue, signal) ||
			     housekeep(worker, queue, queue, signal);
			worker->turn = queue->neighbour;
			worker_advance(worker, 1);
			spins = 0;
		}
		if (unlikely(rc))
			return -1;
	}
}

/* Answers each message with one like it, until a sync message has come and all before it is answered. */
static int loop_pong(struct worker *worker)
{
	return config_watches(&worker->cfg) ? pong(worker, BY_LAST_BYTE) : pong(worker, BY_RECEIVE);
}

static int loop_await(struct worker *worker)
{
	if (config_watches(&worker->cfg))
		return await_answer(worker, worker->turn, BY_LAST_BYTE);
	if (await_answer(worker, worker->turn, BY_RECEIVE))
		return -1;
	worker->arrival = NULL;
	return backend_replenish(worker, worker->turn);
}

static int loop_answer(struct worker *worker)
{
	struct queue *queue = worker->turn;

	if (config_watches(&worker->cfg))
		queue->source[worker->cfg.size_bytes - 1] = ++queue->serial;
	return post_when_possible(worker, queue);
}

#define LOOPS(sync_function, sleep_function)                                                                 \
	{                                                                                                    \
		loop_stream, loop_sink, loop_ping, loop_pong, loop_await, loop_answer, loop_post, loop_poll, \
			sync_function, sleep_function                                                        \
	}
