/* SPDX-License-Identifier: BSD-2-Clause */
/* Watches a running command for work that does not complete, and for times when nothing moves. */
#pragma once

#include "cli/trace/recording.h"

#include <stdio.h>

/* A time for which a QP had work outstanding and completed none, in seconds from the start. */
struct qp_stall {
	double at, seconds;
};

struct watched_qp {
	uint64_t completed;
	uint32_t qp_num;
	bool told;
	struct qp_stall now,
		longest; /* the latter only once it has passed the limit; at is 0 if there is none */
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
	uint64_t progress, calls;
	double looked_at;
	struct pause pause, pauses[MOST_PAUSES]; /* the present one, and the latest that passed the limit */
	uint64_t pause_count;
	bool pause_listed;
};

/* Returns whether something has just passed the limit. @resumed says that we too have been stopped. */
bool hangs_look(struct hang_watch *watch, const struct recording *recording, bool resumed);

/* The longest stall of a QP, if that passed the limit; otherwise zeros. */
struct qp_stall hangs_stall(const struct hang_watch *watch, uint32_t index);

json_t *hangs_pauses_to_json(const struct hang_watch *watch);
