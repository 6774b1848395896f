/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When a worker's QPs send. Deadlines are absolute, so that lateness never adds up. Evenly spaced, there
 * is one schedule for all QPs of all threads: in each round every QP has one turn, and sends one burst.
 * As a Poisson process each worker has its own, since together they make one.
 */
#pragma once

#include "loop/worker.h"

#include <math.h>

struct schedule {
	const struct test_config *cfg;
	uint64_t began_ticks;
	double gap;	     /* from one message to the next, of all QPs; this and all below in ticks */
	double next, end;    /* from the beginning: the next turn, and the end of the last one's period */
	double limit;	     /* no turn is taken from here on */
	uint64_t done, left; /* each QP's messages before this round, and from it on */
	uint32_t turn;	     /* of this worker's, in the round */
	uint64_t random;     /* 0 for even spacing */
};

static inline uint32_t schedule_burst(const struct schedule *schedule)
{
	return MIN(schedule->cfg->burst, schedule->left);
}

/* The threads alternate. Those that have one QP more than the rest take the round's last turns. */
static inline uint64_t schedule_place(const struct schedule *schedule)
{
	const struct test_config *cfg = schedule->cfg;
	uint64_t threads = cfg->settings->threads, each = cfg->all_queues / threads;

	if (schedule->turn < each)
		return schedule->turn * threads + cfg->thread;
	return each * threads + cfg->first_queue - each * cfg->thread;
}

static inline double schedule_even_time(const struct schedule *schedule)
{
	uint64_t before = schedule->done * schedule->cfg->all_queues +
			  schedule_place(schedule) * schedule_burst(schedule);

	return (double)before * schedule->gap;
}

/* For what each QP has left, and the time that the phase has. */
static inline struct schedule schedule_start(const struct worker *worker)
{
	const struct test_config *cfg = &worker->cfg;
	struct schedule schedule = {
		.cfg = cfg,
		.began_ticks = rdmm_clock_read(&worker->clock),
		.gap = SECOND / (cfg->per_second * cfg->all_queues) / worker->tick_ns,
		/* Short of the end by more than rounding, so that a second at 2 a second is two messages. */
		.limit = ((double)worker->phase_ns - 1) / worker->tick_ns,
		.left = worker->queues->left,
	};

	if (cfg->settings->pace == PACE_POISSON)
		schedule.random = (schedule.began_ticks + cfg->first_queue) | 1;
	else
		schedule.next = schedule_even_time(&schedule);
	return schedule;
}

static inline bool schedule_is_over(const struct schedule *schedule)
{
	return !schedule->left || schedule->next > schedule->limit;
}

static inline uint64_t schedule_due(const struct schedule *schedule)
{
	return schedule->began_ticks + (uint64_t)schedule->next;
}

static inline uint64_t schedule_end(const struct schedule *schedule)
{
	return schedule->began_ticks + (uint64_t)schedule->end;
}

static inline double schedule_random_gap(struct schedule *schedule)
{
	double mean = schedule->gap * schedule->cfg->all_queues / schedule->cfg->queues;

	schedule->random *= 0xd1342543de82ef95; /* odd, so never 0; the top bits are uniform */
	return -log((double)((schedule->random >> 11) + 1) * 0x1p-53) * mean;
}

static inline void schedule_step(struct schedule *schedule)
{
	uint32_t burst = schedule_burst(schedule);

	if (++schedule->turn == schedule->cfg->queues) {
		schedule->turn = 0;
		schedule->done += burst;
		schedule->left -= burst;
	}
	if (schedule->random) {
		for (uint32_t i = 0; i < burst; i++)
			schedule->next += schedule_random_gap(schedule);
		schedule->end = schedule->next;
	} else {
		schedule->end = schedule->next + burst * schedule->gap;
		schedule->next = schedule_even_time(schedule);
	}
}
