/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of one flow. It is passive: a driver has the supervisor run its steps in order, and
 * between them carries each strand's address to the other end.
 *
 *   END_OPEN      makes the queues, and fills in each strand's @ours
 *   END_CONNECT   needs the queues in each strand's @theirs
 *   END_GREET     if shape.greets
 *   END_ARM       needs the memory in @theirs
 *   END_RUN       then end_collect(); ARM and RUN may be repeated
 *   END_CLOSE     at any point
 */
#pragma once

#include "engine/node.h"
#include "loop/run.h"
#include "result/stats.h"

#include <pthread.h>

enum end_step { END_OPEN, END_CONNECT, END_GREET, END_ARM, END_RUN, END_CLOSE };

/* One thread's share. */
struct strand {
	struct end *end;
	struct lane *lane;
	struct address *ours, *theirs;
	struct device *device;
	struct run *run;
	uint64_t cpu; /* the one that it was given */
	int node;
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
	uint64_t (*take)(void *context, const struct tally *interval);
	void *context;
	/* end_collect() gives it what came after the last reading, unless that is a sliver. */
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

struct end {
	struct station *station;
	struct shape shape;
	struct run run;		/* a driver may change run.work before END_ARM */
	struct sampler sampler; /* optional; set it before END_RUN */
	enum end_step step;
	int wake_fd, ready_fd;
	_Atomic unsigned running_strands;
	bool announced, reading_asked;
	struct readings readings;
	double peak_per_tick;	/* the best in any reading so far */
	struct rdmm_hist *hist; /* the run's samples, as they are taken from the lanes */
	json_t *costs;		/* of the last run */

	/* With shape.loaded, one more strand follows those that measure, and streams until they are done. */
	struct settings load_settings;
	struct shape load_shape;
	struct run load_run;
	_Atomic unsigned finished_strands;

	unsigned strand_count;
	struct strand strands[];
};

static inline unsigned end_measuring_strands(const struct end *end)
{
	return end->shape.settings->threads;
}

/* Whether its readings are shown, and not only taken to keep the figures so far. */
static inline bool end_has_intervals(const struct end *end)
{
	return end->sampler.take && end->shape.settings->interval_ns != UNSET;
}

/* Touches no device. Returns NULL on failure, which may have the code "unsupported". */
struct end *end_new(struct station *station, const struct flow *flow, struct stance stance,
		    struct error *err);

struct task end_task(struct end *end, enum end_step step);

/*
 * Before END_ARM, for a sweep on the same queues: any size up to the flow's. The settings are read
 * again for signal_every, which may have been raised since the end was opened, but not lowered.
 */
void end_resize(struct end *end, uint32_t size_bytes);

/*
 * After END_RUN, with tuning.log_samples: in order, each latency sample (whole round trips, of
 * stamp_every exchanges) or the time from each completion to the next, in ticks. Returns how many.
 */
size_t end_samples(const struct end *end, const uint64_t **ticks);

/* After END_CONNECT: a new object with the settings in effect, as a row's "settings" has them. */
json_t *end_settings(const struct end *end);

/* During END_RUN: whether every thread has started, so that a leader would find this end awake. */
bool end_is_running(const struct end *end);

/* A count that rises with the work; it may be read at any time. */
uint64_t end_progress(struct end *end);

/* After END_RUN, also one that failed. */
void end_collect(struct end *end, struct tally *tally);

/*
 * The sum of the readings so far, all zero before the first. It touches no device, so the supervisor's thread
 * may call it while the run goes on (but not from the sampler), or after its threads were abandoned.
 */
void end_collect_so_far(const struct end *end, struct tally *tally);

/* After END_CLOSE. Takes NULL. */
void end_free(struct end *end);
