/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A trial is a test between two ends that is not a flow. It has the plan's path and settings, and a
 * few settings of its own. A new kind needs an entry in trial.c, and a conversation in measure/trial.c.
 */
#pragma once

#include "config/connect.h"

enum trial_kind { TRIAL_CONNECT, TRIAL_DOCTOR };

extern const char *const trial_names[];

struct trial {
	enum trial_kind kind;
	union {
		struct conn_batch connect;
	};
};

/* The most that a trial takes of the far end, for a server to hold against its limits. */
struct demand {
	uint64_t queues, memory_bytes;
};

struct demand trial_demand(const struct trial *trial);

/* The rules that span a trial's settings and the plan's. */
int trial_check(const struct trial *trial, const struct settings *settings, struct error *err);

json_t *trial_for_peer(const struct trial *trial);

/* Takes a peer's settings through the checks of the command line; refuses an unknown one by name. */
int trial_from_peer(struct trial *trial, enum trial_kind kind, json_t *settings, struct error *err);
