/* SPDX-License-Identifier: BSD-2-Clause */
/* The posts whose completions a CQ owes. They come in any order, and say only whose context they have. */
#pragma once

#include "trace/ofi/fids.h"

struct pending_post {
	const void *context;
	const struct traced_fid *endpoint;
	struct qp_stats *stats;
	uint64_t posted_ticks; /* 0 if it is not timed */
	uint64_t bytes, flags;
	uint32_t kind; /* of message */
};

struct pending_table *pending_new(void); /* NULL if there is no memory */
void pending_free(struct pending_table *table);

/* Fails if the table is full. */
bool pending_add(struct pending_table *table, const struct pending_post *post);

/* Takes back a post that was refused. */
void pending_cancel(struct pending_table *table, const struct pending_post *post);

/* Finds the oldest post for a completion with these @flags, which may be 0, and removes it if it is done. */
bool pending_take(struct pending_table *table, const void *context, uint64_t flags,
		  struct pending_post *post);

/* Removes those of an endpoint that is being closed. */
void pending_forget(struct pending_table *table, const struct traced_fid *endpoint);
