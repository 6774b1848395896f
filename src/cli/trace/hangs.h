/* SPDX-License-Identifier: BSD-2-Clause */
/* Watches a running command for work that does not complete, and for times when nothing moves. */
#pragma once

#include "cli/trace/recording.h"

#include <stdio.h>

/* A time for which a QP had work outstanding and completed none, in seconds from the start. */
struct qp_stall {
	double at, seconds;
	unsigned polled_looks; /* at which the command had polled since the one before */
};

enum { LEAST_POLLED_LOOKS = 2 };

/* Otherwise the work may have completed long ago, unseen. */
static inline bool stall_was_polled(const struct qp_stall *stall)
{
	return stall->polled_looks >= LEAST_POLLED_LOOKS;
}

/* For qsort(): one with polling comes first, and then the longer. */
int stall_order(const struct qp_stall *a, const struct qp_stall *b);

struct watched_qp {
	uint64_t posted, completed, received; /* when it last moved */
	uint32_t qp_num;
	bool told;
	struct qp_stall now,
		worst; /* the latter only once it has passed the limit; at is 0 if there is none */
};

/* What a command that completes and posts nothing is doing instead. */
enum pause_kind { PAUSE_NONE, PAUSE_WAITING, PAUSE_IDLE, PAUSE_STOPPED };

struct pause {
	enum pause_kind kind;
	double at, seconds;
};

enum { MOST_PAUSES = 16 };

struct hang_watch {
	double limit_seconds;
	FILE *out; /* for news as it happens, or NULL */

	struct watched_qp *qps;
	uint32_t qp_count;
	uint64_t calls;
	double looked_at;
	struct pause pause, pauses[MOST_PAUSES]; /* the present one, and those that passed the limit */
	size_t pause_count;
	bool pause_listed;
};

/* Returns whether something has just passed the limit. @resumed says that we too have been stopped. */
bool hangs_look(struct hang_watch *watch, const struct recording *recording, bool resumed);

/* The first in that order of a QP's stalls that passed the limit, or zeros. */
struct qp_stall hangs_stall(const struct hang_watch *watch, uint32_t index);

json_t *hangs_pauses_to_json(const struct hang_watch *watch);
