/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where timed sites and traced calls keep their figures: one sparse mapping with no pointers and no
 * locks. A process has its own, unless `rdmameter trace` has given it one to share.
 *
 * Each name has a slot. Each thread holds a struct thread_stats, with a cell for every slot that it has
 * used. That outlives the thread and passes to the next, figures and all, so memory follows the number
 * of threads alive at once.
 */
#pragma once

#include "lib/histogram.h"

#include <sys/types.h>

#define STATS_SHM_VARIABLE "RDMAMETER_TRACE" /* holds the path of the shared memory */
#define STATS_SHM_FILE "rdmameter-trace"

/* Reached with no call, also from a shared library. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

enum { STATS_SHM_SLOTS = 4096, STATS_SHM_NAME_BYTES = 116 };

enum slot_kind { SLOT_UNUSED, SLOT_SITE, SLOT_CALL, SLOT_EMPTY_CALL, SLOT_CM_STEP };

struct shm_slot {
	_Alignas(8) uint64_t hash;
	uint32_t kind; /* set once the name is there */
	char name[STATS_SHM_NAME_BYTES];
};

struct slot_stats {
	struct tick_hist ticks;
	uint64_t failed;
};

/* In words of 8 bytes, from the thread_stats or stats_shm that holds it. 0 is none. */
typedef uint32_t shm_offset_t;

struct thread_stats {
	_Alignas(8) uint64_t owner;
	shm_offset_t next;		     /* from the shared memory */
	shm_offset_t extra;		     /* the tracer's counts */
	shm_offset_t live[STATS_SHM_SLOTS];  /* a cell, unless it has been reset since it was last written */
	shm_offset_t cells[STATS_SHM_SLOTS]; /* the same cell, for good */
	shm_offset_t past[STATS_SHM_SLOTS];  /* a histogram of what earlier processes left at a site */
};

struct stats_shm {
	_Alignas(8) uint64_t layout;
	uint64_t bytes, used_bytes;
	uint32_t overflowed; /* something found no room, or a process could not map this */
	uint32_t owners;
	shm_offset_t first_thread;
	shm_offset_t extra; /* the tracer's settings */
	struct rdmm_clock clock;
	struct shm_slot slots[STATS_SHM_SLOTS];
};

static inline void *shm_at(const void *holder, shm_offset_t offset)
{
	return (uint64_t *)holder + offset;
}

static inline bool slot_is_site(const struct stats_shm *shm, uint32_t slot)
{
	return __atomic_load_n(&shm->slots[slot].kind, __ATOMIC_ACQUIRE) == SLOT_SITE;
}

/* Sets one up in the empty file @fd, or with -1 in private memory. Returns NULL and sets errno. */
struct stats_shm *stats_shm_create(int fd, const struct rdmm_clock *clock);

/* Zeroed memory for good, at an offset from @holder, which is @shm or a thread_stats; or 0. */
shm_offset_t stats_shm_allocate(struct stats_shm *shm, const void *holder, size_t bytes);

/* Lets this process reach all that has been allocated, also by others. */
bool stats_shm_unprotect(const struct stats_shm *shm);

/* The first thread's stats, or the one after @stats. */
struct thread_stats *stats_shm_next(const struct stats_shm *shm, const struct thread_stats *stats);

#define for_each_thread(stats, shm)                                                                          \
	for (struct thread_stats *stats = NULL; (stats = stats_shm_next(shm, stats));)

/* The process that holds @stats or last did, if it is still there; or 0. */
pid_t thread_stats_process(const struct thread_stats *stats);

/* Adds @slot of every thread's stats, or with @mine of this process's, to @into. Returns the failures. */
uint64_t stats_shm_sum(const struct stats_shm *shm, uint32_t slot, bool mine, struct rdmm_hist *into);

/* What follows is for the process that records. All of it may change errno. */

/*
 * Joins the shared memory if there is one, and otherwise makes one @if_alone. Call it once. @forget
 * runs in a thread that loses its stats, by ending or by being the child of a fork.
 */
struct stats_shm *stats_shm_open(bool if_alone, void (*forget)(void));

/* The slot for a name, or 0 if they are all taken. */
uint32_t stats_shm_slot(enum slot_kind kind, const char *name);

/* This thread's stats, and its cell for @slot. NULL if there is no room. */
struct thread_stats *stats_shm_thread_stats(void);
struct slot_stats *stats_shm_cell(uint32_t slot);

/* Empties every site for this process. */
void stats_shm_reset_sites(void);
