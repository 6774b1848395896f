/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A worker is what one thread drives: some QPs, one CQ, and their buffers. A transport extends both structs
 * by putting them first in its own.
 *
 * The loops, and all that is built on them, return -1 for one of three reasons: a failure, which is then in
 * worker->error; WORKER_QUIT; or a wait that timed out.
 */
#pragma once

#include "config/test_config.h"
#include "memory/buffer.h"

enum { HIST_PRECISION = 10, MAX_MARKS = 128, TAIL_SAMPLES = 512 };

struct queue {
	uint64_t left;	   /* requests still to post in this phase */
	uint32_t inflight; /* posted, and not known to be complete */
	uint32_t cursor;   /* the next request in the ring */
	struct queue *next_ready;
	bool ready;		       /* it is on the worker's list of QPs that can post */
	bool sync_inflight;	       /* a sync message of ours has not completed */
	bool repeated;		       /* the peer sent a sync message again, so it has missed our answer */
	uint8_t serial;		       /* the last byte of the latest write, in a ping-pong of plain writes */
	uint32_t sync_seen, sync_sent; /* the highest sync message each way */
	uint64_t completed, received, syncs_received;
	uint64_t completed_before; /* the window */
	uint64_t checked;	   /* --verify: messages that have been compared */
	uint32_t pending_sync;	   /* to send when there is room */
	bool awaits_check;
	uint64_t held; /* requests kept back for a gap, or until a check has freed their slots */
	uint64_t asked, answered, *dues; /* an open loop's */
	struct queue *neighbour;	 /* the next in a circle of all */
	uint8_t *source, *target;	 /* its areas of the two buffers */
	bool *seen; /* --verify: a ring of the messages after @checked that have come out of turn */
};

/* Bits of worker->flags. While all are clear, the loops never leave their fast path. */
enum worker_flag {
	WORKER_STOP_WARMUP = 1 << 0,
	WORKER_STOP = 1 << 1, /* finish what is in flight, and end the run in good order */
	WORKER_QUIT = 1 << 2, /* return at once */
	WORKER_SLEEPS = 1 << 3,
	WORKER_YIELDS = 1 << 4,
	WORKER_NAPS = 1 << 5,
	WORKER_LIMITS_WAITS = 1 << 6,	/* a wait ends after wait_limit_ns */
	WORKER_READ = 1 << 7,		/* take a reading, and clear this */
	WORKER_SLEEPS_BRIEFLY = 1 << 8, /* sleep only briefly, since readings may be asked for */
	WORKER_TIMES_STALLS = 1 << 9,
	WORKER_SYNC_PENDING = 1 << 10, /* some QP has a pending_sync */
};

/* With the top bit, a sync message is not numbered: it asks for a check up to a message, or confirms one. */
#define SYNC_CHECK (1U << 31)
#define SYNC_CHECKED (1U << 30)
#define SYNC_NUMBER (SYNC_CHECKED - 1)

/* The state of a stream at one instant. Any two marks bound a stretch, from which the peak is taken. */
struct stream_mark {
	uint64_t ticks, posted, completed;
};

struct marks {
	unsigned count;
	struct stream_mark at[MAX_MARKS];
};

/* What a worker did in some stretch of time. */
struct window {
	uint64_t opened_ticks, closed_ticks;
	uint64_t warmup, sent, received, lost;
	uint64_t in_flight;			/* as a reading was taken */
	double bytes;				/* with a mix of sizes */
	int64_t off_cpu_ns, longest_off_cpu_ns; /* see struct off_cpu */
	bool whole;
};

/* The time that a worker's thread was kept off its CPU, since its window opened or its run began. */
struct off_cpu {
	bool may_sleep;		      /* see cpu_lost_ns() */
	int64_t began_ns, checked_ns; /* readings of that clock; the first, less the pauses that it missed */
	uint64_t checked_ticks;
	int64_t total_ns;
	int64_t longest_ns; /* the most between two moments at which a stream had nothing to do */
};

struct slow_sample {
	uint64_t began_ticks, ticks;
};

/* See loop/slowest.h. Zeroed, it is empty. */
struct slowest {
	struct slow_sample latest; /* not yet in @kept, since a slower one may overlap it */
	uint64_t latest_ended_ticks;
	struct slow_sample kept[TAIL_SAMPLES];
};

/* From the start of a QP's area here, and of the one that the peer gave out. */
struct msg_place {
	uint64_t local_offset, remote_offset;
};

struct worker;

/* A transport's instances of the loops in loop/loops.h, and the two slow operations that they need. */
struct loops {
	int (*stream)(struct worker *worker);
	int (*sink)(struct worker *worker);
	int (*ping)(struct worker *worker);
	int (*pong)(struct worker *worker);
	/* The two halves of an exchange, for the start and end of a run. */
	int (*await)(struct worker *worker);
	int (*answer)(struct worker *worker);
	/* One request. Returns 1, 0 if there is no room, or -1. */
	int (*post)(struct worker *worker, struct queue *queue);
	int (*poll)(struct worker *worker);
	/* Sends a message of no bytes that carries @word. Returns 1, 0 to try again after a poll, or -1. */
	int (*send_sync)(struct worker *worker, struct queue *queue, uint32_t word);
	/* Returns when a completion may have come, when wake_fd is readable, or after @timeout_ms. */
	int (*sleep)(struct worker *worker, int timeout_ms);
};

struct worker {
	/* Other threads touch these two and nothing else. */
	_Atomic unsigned flags;
	_Atomic uint64_t progress;

	struct queue *first_ready, *last_ready;
	struct queue *turn;	    /* whose exchange is next, in a ping-pong */
	struct queue *arrival;	    /* where a message came that has not been dealt with */
	struct queue *sync_arrival; /* the same for a sync message */
	uint64_t posted, completed, received, exchanges, lost;
	uint64_t next_mark;    /* in completions */
	uint64_t goal;	       /* the sink returns when it has received this many */
	uint8_t serial_lead;   /* how far the peer's last byte is ahead of ours: 1 if it writes first */
	uint64_t turns, waits; /* of a stream's loop, and those in which it had nothing to do */

	/* Optional, for the runs that do more than count. */
	int (*after_completion)(struct worker *worker, struct queue *queue);
	int (*after_arrival)(struct worker *worker, struct queue *queue);
	int (*after_check_sync)(struct worker *worker, struct queue *queue, uint32_t word);
	int (*before_post)(struct worker *worker, struct queue *queue, uint64_t number);
	struct test_config cfg;

	struct rdmm_clock clock;
	double tick_ns;		   /* good enough for a schedule; figures are converted afterwards */
	uint64_t clock_cost_ticks; /* the least that a reading has taken */
	uint64_t stamp_every;
	uint64_t stalled_since_ticks, longest_stall_ticks;
	uint64_t *mix, *scratch, due_mask;
	struct rdmm_hist *hist;
	uint64_t *log;
	size_t log_count, log_room;

	struct off_cpu off_cpu;

	bool warming, winding_down, timed_out;
	uint64_t phase_ns;	    /* how long the phase may last, or UNSET */
	uint64_t period_ends_ticks; /* of the last message that a schedule sent in it, or 0 */
	uint32_t sync_number;	    /* the number of the latest sync message to all QPs */
	uint64_t wait_limit_ns, waiting_since_ns, idle_polls;
	uint32_t stride_bytes, slot_mask; /* request i uses the slot (i & slot_mask) of its area */

	const struct loops *loops;
	int wake_fd;
	size_t queue_bytes;
	struct queue *queues;
	struct buffer source; /* sent from, or fetched into */
	struct buffer target; /* what the peer's operations reach */

	uint64_t mark_every;
	struct marks marks, read_marks; /* since the last reading, and before it */
	struct stream_mark opened, logged;
	struct stream_mark delivered;	/* the latest that a completion made */
	struct window read_at, reading; /* the totals at the last reading, and what that added */
	struct rdmm_hist *read_hist;	/* the samples of the last reading; empty again before the next */
	/* A stream with after_round posts so many on each QP, and calls it once all are complete. */
	int (*after_round)(struct worker *worker);
	uint64_t round_messages;
	struct msg_place (*place)(struct worker *worker, uint64_t number); /* with settings.marks */
	void *hook_data;
	uint64_t receive_id;	 /* for after_arrival: see config_tracks_receives() */
	struct slowest *slowest; /* with @hist */
	struct error error;
};

#define for_each_queue(name, worker)                                                                         \
	for (struct queue * (name) = (worker)->queues; (name);                                               \
	     (name) = (name)->neighbour == (worker)->queues ? NULL : (name)->neighbour)

static inline struct queue *worker_queue(const struct worker *worker, size_t index)
{
	return (struct queue *)((char *)worker->queues + index * worker->queue_bytes);
}

static inline uint32_t queue_index(const struct worker *worker, const struct queue *queue)
{
	return ((const char *)queue - (const char *)worker->queues) / worker->queue_bytes;
}

static inline uint32_t worker_slot_offset(const struct worker *worker, uint32_t request)
{
	return (request & worker->slot_mask) * worker->stride_bytes;
}

static inline unsigned worker_flags(struct worker *worker)
{
	return atomic_load_explicit(&worker->flags, memory_order_relaxed);
}

/* Tells the supervisor that the worker is alive. Only the worker's thread calls it, so it needs no lock. */
static inline void worker_advance(struct worker *worker, uint64_t steps)
{
	atomic_store_explicit(&worker->progress,
			      atomic_load_explicit(&worker->progress, memory_order_relaxed) + steps,
			      memory_order_relaxed);
}

static inline void worker_make_ready(struct worker *worker, struct queue *queue)
{
	if (queue->ready || !queue->left || queue->inflight + worker->cfg.batch > worker->cfg.depth)
		return;
	queue->ready = true;
	queue->next_ready = NULL;
	if (worker->first_ready)
		worker->last_ready->next_ready = queue;
	else
		worker->first_ready = queue;
	worker->last_ready = queue;
}

static inline void worker_count_completed(struct worker *worker, struct queue *queue, uint32_t requests)
{
	queue->inflight -= requests;
	queue->completed += requests;
	worker->completed += requests;
}

/* A transport calls these for what it polls. Only a phase's last completion covers fewer requests. */
static inline int worker_on_completion(struct worker *worker, struct queue *queue, bool streaming)
{
	worker_count_completed(worker, queue, MIN(worker->cfg.signal_every, queue->inflight));
	if (streaming)
		worker_make_ready(worker, queue);
	return unlikely(worker->after_completion) ? worker->after_completion(worker, queue) : 0;
}

static inline int worker_on_receive(struct worker *worker, struct queue *queue, const uint64_t *receive_id)
{
	queue->received++;
	worker->received++;
	worker->arrival = queue;
	if (likely(!worker->after_arrival))
		return 0;
	worker->receive_id = *receive_id;
	return worker->after_arrival(worker, queue);
}

static inline int worker_on_arrival(struct worker *worker, struct queue *queue)
{
	return worker_on_receive(worker, queue, &(uint64_t){ 0 });
}

COLD int worker_on_sync(struct worker *worker, struct queue *queue, uint32_t word);

/* Returns 1 if the sync message has left, 0 if it must be tried again after a poll, or -1. */
int worker_try_sync(struct worker *worker, struct queue *queue, uint32_t word);

/* Sets what each QP has left to post. */
void worker_give_each(struct worker *worker, uint64_t count);

/* Waits give up after @ns from now on; UNSET ends that. */
void worker_limit_waits(struct worker *worker, uint64_t ns);

/* Whether that is why a loop has returned -1. Asking clears it. */
static inline bool worker_timed_out(struct worker *worker)
{
	bool timed_out = worker->timed_out;

	worker->timed_out = false;
	return timed_out;
}

/* The best rate between any two marks, in operations per tick. */
double marks_peak(const struct marks *marks);

/* For a transport's sleep: returns 1 if @fd became readable, 0 if not, -1 on failure. */
int worker_wait_for(struct worker *worker, int fd, int timeout_ms);
