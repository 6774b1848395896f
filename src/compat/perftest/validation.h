/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * --data_validation, by perftest's rules. Each QP's messages go round a ring of chunks, and every byte of a
 * lap is 1, 2 or 3. A reader checks what it has read. A writer adds 1 to a chunk's mark in the target's
 * memory when the chunk is full, and a thread there checks it.
 */
#pragma once

#include "compat/perftest/params.h"
#include "engine/side.h"

#include <pthread.h>

/* What a QP's writer knows. */
struct chunk_counts {
	uint64_t marked, checked; /* chunks */
	uint64_t told_messages;
};

/* Start one zeroed. Until validation_start(), the functions after it do nothing. */
struct validation {
	const struct options *options;
	const struct perftest_params *params;
	uint64_t chunk_messages, ring_chunks;
	bool writer_waits; /* for each chunk to be checked before it is written again, as perftest's does not
			    */
	uint64_t own_marks, peer_marks; /* their addresses */

	struct worker *worker;
	const struct transport *transport;
	struct chunk_counts *written; /* for each QP */
	uint64_t *next_chunk;	      /* for each QP, to be checked here */
	uint8_t *copy;		      /* room for a piece of a GPU's memory */
	pthread_t thread;
	bool has_thread;
	_Atomic bool stopping;

	uint64_t checked_bytes, overwritten_chunks;
	struct error error; /* the first wrong byte */
};

/* Divides the ring as perftest does. */
void validation_plan(struct validation *validation, const struct options *options,
		     const struct perftest_params *params, bool peer_is_ours);

/* What each QP needs of each buffer. */
uint64_t validation_area_bytes(const struct validation *validation, uint64_t depth);

/* Once @side is open: fills its buffers, and starts to check. */
int validation_start(struct validation *validation, struct test_side *side, struct error *err);

/* Corrects where the peer is to aim. */
void validation_describe(const struct validation *validation, struct address *ours);

/* Once the peer's run is over too: checks what is left, and fails @verdict if any byte was wrong. */
void validation_finish(struct validation *validation, struct error *verdict);

/* perftest's last line. */
void validation_print(const struct validation *validation);

/* Due before the side's buffers are freed. Safe to repeat. */
void validation_stop(struct validation *validation);

/* Due once no worker runs. */
void validation_free(struct validation *validation);
