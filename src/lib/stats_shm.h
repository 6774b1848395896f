/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where timed sites and traced calls keep their figures: one sparse mapping with no pointers and no
 * locks. A process has its own, unless `rdmameter trace` has given it one to share.
 *
 * Each name has a slot. Each thread holds a sheet, with a cell for every slot that it has used. A
 * sheet outlives its thread and passes to the next, figures and all, so memory follows the number
 * of threads alive at once.
 */
#pragma once

#include "lib/thread_hist.h"

#include <sys/types.h>

#define LEDGER_VARIABLE "RDMAMETER_TRACE" /* holds a shared ledger's path */
#define LEDGER_FILE "rdmameter-trace"

/* Reached with no call, also from a shared library. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

enum { LEDGER_SLOTS = 4096, LEDGER_NAME_BYTES = 116 };

enum slot_kind { SLOT_UNUSED, SLOT_SITE, SLOT_CALL, SLOT_EMPTY_CALL, SLOT_CM_STEP };

struct slot {
	_Alignas(8) uint64_t hash;
	uint32_t kind; /* set once the name is there */
	char name[LEDGER_NAME_BYTES];
};

struct cell {
	struct spread ticks;
	uint64_t failed;
};

/* A place is a distance in words of 8 bytes, from the sheet or ledger that holds it. 0 is none. */
typedef uint32_t place_t;

struct sheet {
	_Alignas(8) uint64_t owner;
	place_t next;		    /* from the ledger */
	place_t extra;		    /* the tracer's counts */
	place_t live[LEDGER_SLOTS]; /* a cell, unless it has been reset since it was last written */
	place_t home[LEDGER_SLOTS]; /* the same cell, for good */
	place_t past[LEDGER_SLOTS]; /* a histogram of what earlier processes left at a site */
};

struct ledger {
	_Alignas(8) uint64_t layout;
	uint64_t bytes, used_bytes;
	uint32_t overflowed; /* something found no room, or a process could not map this */
	uint32_t owners;
	place_t sheets;
	place_t extra; /* the tracer's settings */
	struct rdmm_clock clock;
	struct slot slots[LEDGER_SLOTS];
};

static inline void *at_place(const void *holder, place_t place)
{
	return (uint64_t *)holder + place;
}

/* Makes a ledger in the empty file @fd, or with -1 in private memory. Returns NULL and sets errno. */
struct ledger *ledger_create(int fd, const struct rdmm_clock *clock);

/* Zeroed memory for good, at a place from @holder, which is the ledger or a sheet; or 0. */
place_t ledger_allocate(struct ledger *ledger, const void *holder, size_t bytes);

/* The first sheet, or the one after @sheet. */
struct sheet *ledger_next(const struct ledger *ledger, const struct sheet *sheet);

/* The process that holds @sheet or last did, if it is still there; or 0. */
pid_t sheet_process(const struct sheet *sheet);

/* Adds @slot of every sheet, or with @mine of this process's, to @into. Returns the failures. */
uint64_t ledger_sum(const struct ledger *ledger, uint32_t slot, bool mine, struct rdmm_hist *into);

/* What follows is for the process that records. All of it may change errno. */

/*
 * Joins the shared ledger if there is one, and otherwise makes one @if_alone. Call it once. @forget
 * runs in a thread that loses its sheet, by ending or by being the child of a fork.
 */
struct ledger *ledger_open(bool if_alone, void (*forget)(void));

/* The slot for a name, or 0 if they are all taken. */
uint32_t ledger_slot(enum slot_kind kind, const char *name);

/* This thread's sheet, and its cell for @slot. NULL if there is no room. */
struct sheet *ledger_sheet(void);
struct cell *ledger_cell(uint32_t slot);

/* Empties @slot for this process. */
void ledger_reset(uint32_t slot);
