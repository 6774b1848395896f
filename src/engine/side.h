/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of one side of a test, and of each of its threads. test.h has the steps. */
#pragma once

#include "engine/node.h"
#include "loop/run.h"
#include "result/stats.h"

enum side_step { SIDE_OPEN, SIDE_CONNECT, SIDE_HANDSHAKE, SIDE_ARM, SIDE_RUN, SIDE_CLOSE };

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
	double peak_per_tick;	    /* the best in any of them */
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
	bool announced; /* the supervisor has seen that every thread is running */
	bool reading_asked;
	struct readings readings;
	struct rdmm_hist *hist;			 /* the run's samples, as they are taken from the workers */
	struct rdmm_hist *rail_hists[MAX_RAILS]; /* each rail's part of them, if the node lists its rails */
	struct usage usage;			 /* of the last run */

	/* With cfg.loaded, a thread for each rail follows those that measure, and streams until they are
	 * done. */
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
static inline bool side_has_intervals(const struct test_side *side)
{
	return side->sampler.take && side->cfg.settings->interval_ns != UNSET;
}

/* Leaves out the load's. */
#define for_each_measuring_thread(name, side)                                                                \
	for (__auto_type(name) = (side)->threads; (name) < (side)->threads + side_measuring_threads(side);   \
	     (name)++)

#define for_each_load_thread(name, side)                                                                     \
	for (__auto_type(name) = (side)->threads + side_measuring_threads(side);                             \
	     (name) < (side)->threads + (side)->thread_count; (name)++)
