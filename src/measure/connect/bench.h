/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of a batch of connections, with every step timed. It is passive: a driver has the supervisor
 * run its phases, and between them carries each hub's address to the other end.
 *
 *   STORM_OPEN      prepares the hubs; the accepting end then listens
 *   STORM_ADVANCE   takes every connection as far as a given step, terms.depth at a time
 *   STORM_ANSWER    accepts connections and follows them, until the task is stopped
 *   STORM_CLOSE     at any point
 */
#pragma once

#include "engine/supervisor.h"
#include "transport/connector.h"

enum storm_phase { STORM_OPEN, STORM_ADVANCE, STORM_ANSWER, STORM_CLOSE };

struct storm {
	struct terms terms; /* a driver may set the token after STORM_OPEN */
	const struct connector *connector;
	const struct rdmm_clock *clock;
	const struct list *cpus; /* one for each thread, or NULL to leave them free */
	enum storm_phase phase;
	enum step last;	   /* of STORM_ADVANCE */
	uint64_t phase_ns; /* how long the last STORM_ADVANCE took */
	_Atomic bool stopping, quitting;
	int wake_fd;
	struct crew *crews;
	void *hist; /* room for storm_collect() */
};

/* Touches no device. NULL on failure. */
struct storm *storm_new(const struct terms *terms, const struct rdmm_clock *clock, const struct list *cpus,
			struct error *err);

/* For STORM_ADVANCE, @last is the step to stop after. The method need not have it. */
struct task storm_task(struct storm *storm, enum storm_phase phase, enum step last);

struct hub *storm_hub(const struct storm *storm, unsigned thread);

/* How many connections have been set up or have failed; it may be read at any time. */
uint64_t storm_finished(const struct storm *storm);

/*
 * Between phases: a new array with the counts and times of each step, in the order that they are taken,
 * and then of the total. The times are of those connections alone that did not fail while being set up.
 */
json_t *storm_collect(const struct storm *storm);

/* From the first call until the last connection was usable; 0 if there was none. */
double storm_seconds(const struct storm *storm);

/* After STORM_CLOSE. Takes NULL. */
void storm_free(struct storm *storm);
