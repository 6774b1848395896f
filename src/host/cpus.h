/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the CPUs that the measuring threads run on. */
#pragma once

#include "config/settings.h"

#include <sched.h>

/* Where this end could run: --cpu, or else its affinity. Empty if that is too many to list. */
void cpus_offer(const struct settings *settings, struct list *offer);

/* What the other end has done with the CPUs, when both are on one machine. */
struct neighbour {
	struct list could_use, uses;
};

/*
 * One CPU per thread, and one more for --load: those of --cpu, or else the best inside the
 * affinity. The threads take the NUMA nodes in @nodes in turn; -1 is anywhere.
 */
void cpus_choose(const struct settings *settings, const int *nodes, unsigned node_count,
		 const struct neighbour *neighbour, struct list *chosen);

/* Where a thread that was given @cpu may go: any CPU not taken, on the same NUMA node if it has a @node. */
cpu_set_t cpus_around(uint64_t cpu, int node, const struct list *taken, const struct list *also_taken);

/* Whether two threads, of this end or of both, have one CPU. */
bool cpus_crowded(const struct list *ours, const struct list *theirs);

bool cpu_allowed(uint64_t cpu);

/*
 * A clock of the time that the calling thread has been kept off its CPU; only differences mean anything.
 * For a thread that only spins this is all the time that the kernel did not charge to it. For one that
 * @may_sleep, or may do the kernel's network work, it is the time spent waiting in a run queue.
 */
int64_t cpu_lost_ns(bool may_sleep);

/* Moves the calling thread to @cpu for good. */
int cpu_pin(uint64_t cpu, struct error *err);

/*
 * Keeps the calling thread to @cpus, and moves it to @cpu unless it is on one already. The kernel starts a
 * thread on an idle CPU, leaves a spinning one alone, and moves it to another when it has to share.
 */
int cpu_confine(uint64_t cpu, const cpu_set_t *cpus, struct error *err);
