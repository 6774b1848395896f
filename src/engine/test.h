/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of one flow. It is passive: a driver has the supervisor run its steps in order, and
 * between them carries each thread's address to the other end.
 *
 *   SIDE_OPEN      makes the queues, and fills in each thread's @ours
 *   SIDE_CONNECT   needs the queues in each thread's @theirs
 *   SIDE_HANDSHAKE     if cfg.greets
 *   SIDE_ARM       needs the memory in @theirs
 *   SIDE_RUN       then side_collect(); ARM and RUN may be repeated
 *   SIDE_CLOSE     at any point
 */
#pragma once

#include "engine/node.h"
#include "loop/run.h"
#include "result/stats.h"

#include <pthread.h>

enum side_step { SIDE_OPEN, SIDE_CONNECT, SIDE_HANDSHAKE, SIDE_ARM, SIDE_RUN, SIDE_CLOSE };

/* One thread's share. */
struct worker_thread {
	struct test_side *side;
	struct worker *worker;
	struct address *ours, *theirs;
	struct rail *rail;
	struct run *run;
	uint64_t cpu;	/* the one that it was given */
	cpu_set_t cpus; /* those that it may move among */
	int last_cpu;	/* where it ended its last step */
	bool opened;
	_Atomic bool finished; /* with the run */
	pthread_t thread;
	struct window window;
};

/*
 * Takes readings of a run while it goes on. Times count from the start of the measured window.
 * take() runs on the supervisor's thread, with what was done since the last reading (or the start);
 * it returns when the next is due, UNSET for never, or 0 to end the run at once.
 */
struct sampler {
	uint64_t first_ns;
	uint64_t (*take)(void *context, const struct run_stats *interval);
	void *context;
	/* side_collect() gives it what came after the last reading, unless that is a sliver. */
	bool takes_rest;
	/* It is also given a reading that lies inside the last one's period, and so has no length. */
	bool takes_empty;
};

enum { READING_MARKS = 32 };

/* What the readings of a run have come to. */
struct readings {
	struct window sum; /* as they were given to the sampler */
	uint64_t count;
	double best_bytes_per_tick; /* that the stream has been proved to reach */
	/* Mark i is renewed at every 2^i-th reading, so there is one of about every age. */
	struct {
		uint64_t ticks;
		double posted_bytes;
	} marks[READING_MARKS];
};

struct test_side {
	struct node *node;
	struct rail *rails; /* those of the node's that it uses */
	unsigned rail_count;
	struct test_config cfg;
	struct run run;		/* a driver may change run.work before SIDE_ARM */
	struct sampler sampler; /* optional; set it before SIDE_RUN */
	enum side_step step;
	int wake_fd, ready_fd;
	_Atomic unsigned running_threads;
	bool announced, reading_asked;
	struct readings readings;
	double peak_per_tick;	/* the best in any reading so far */
	struct rdmm_hist *hist; /* the run's samples, as they are taken from the workers */
	json_t *costs;		/* of the last run */

	/* With cfg.loaded, one more thread follows those that measure, and streams until they are done. */
	struct settings load_settings;
	struct test_config load_cfg;
	struct run load_run;
	_Atomic unsigned finished_threads;

	unsigned thread_count;
	struct worker_thread threads[];
};

static inline unsigned side_measuring_threads(const struct test_side *side)
{
	return side->cfg.settings->threads;
}

/* Whether its readings are shown, and not only taken to keep the figures so far. */
static inline bool end_has_intervals(const struct test_side *side)
{
	return side->sampler.take && side->cfg.settings->interval_ns != UNSET;
}

/* Uses @only, or with NULL every rail. Touches no device. Returns NULL on failure, which may have the code
 * "unsupported". */
struct test_side *side_new(struct node *node, struct rail *only, const struct flow *flow, struct role role,
			   struct error *err);

struct task side_task(struct test_side *side, enum side_step step);

/*
 * Before SIDE_ARM, for a sweep on the same queues: any size up to the flow's. The settings are read
 * again for signal_every, which may have been raised since the end was opened, but not lowered.
 */
void side_resize(struct test_side *side, uint32_t size_bytes);

/*
 * After SIDE_RUN, with tuning.log_samples: in order, each latency sample (whole round trips, of
 * stamp_every exchanges) or the time from each completion to the next, in ticks. Returns how many.
 */
size_t side_samples(const struct test_side *side, const uint64_t **ticks);

/* After SIDE_CONNECT. */
struct effective_settings side_settings(const struct test_side *side);

/* During SIDE_RUN: whether every thread has started, so that a leader would find this end awake. */
bool side_is_running(const struct test_side *side);

/* A count that rises with the work; it may be read at any time. */
uint64_t side_progress(struct test_side *side);

/* After SIDE_RUN, also one that failed. */
void side_collect(struct test_side *side, struct run_stats *stats);

/*
 * The sum of the readings so far, all zero before the first. It touches no device, so the supervisor's thread
 * may call it while the run goes on (but not from the sampler), or after its threads were abandoned.
 */
void end_collect_so_far(const struct test_side *side, struct run_stats *stats);

/* After SIDE_CLOSE. Takes NULL. */
void side_free(struct test_side *side);
