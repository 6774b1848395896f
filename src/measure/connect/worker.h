/* SPDX-License-Identifier: BSD-2-Clause */
/* One thread's share of a storm. For the storm's own files only. */
#pragma once

#include "measure/connect/bench.h"

#include <pthread.h>

enum fate { FATE_UNBORN, FATE_HELD, FATE_MOVING, FATE_OVER };

/* What has become of one connection. */
struct record {
	uint64_t ticks[STEP_COUNT];
	uint64_t step_began, span_began;
	uint16_t done, arrived; /* a bit for each step that succeeded, and whose event has come */
	uint8_t fate, place;	/* in the course: the step that it is in, is held before, or failed in */
	uint8_t retries[2];	/* of resolve_addr and resolve_route */
	uint32_t next_free;
	const char *reason, *retry_reasons[2];
};

struct crew {
	struct storm *storm;
	struct hub *hub;
	struct record *records;
	char *connections;
	uint64_t cpu;
	pthread_t thread;
	bool opened;

	unsigned until; /* connections are held when they reach this place in the course */
	uint32_t moving;
	uint32_t first_free, used;	       /* when the accepting end takes all comers */
	uint64_t heard_ticks, succeeded_ticks; /* when something last did so */
	uint64_t began_ticks, set_up_ticks;    /* the first call; the end of the last set-up */
	_Atomic uint64_t progress, finished;
};

int crew_init(struct crew *crew, struct storm *storm, unsigned index, struct error *err);
void crew_free(struct crew *crew);

/* Does the storm's present phase on the calling thread. Fails into hub->error. */
int crew_work(struct crew *crew);
