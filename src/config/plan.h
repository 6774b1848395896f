/* SPDX-License-Identifier: BSD-2-Clause */
/* A plan is the settings, a list of flows and a list of trials. A flow becomes one row per repeat. */
#pragma once

#include "config/grid.h"
#include "config/rules.h"
#include "config/trial.h"

enum test { TEST_LAT, TEST_BW };

extern const char *const test_names[];

struct flow {
	enum test test;
	enum op op;
	uint64_t size_bytes;
	bool shrinks;	/* the size was not asked for, so a datagram may be cut to the MTU */
	bool loaded;	/* bulk traffic runs beside it */
	uint64_t rate;	/* in UNIT_RATE, or 0 for as fast as it goes */
	uint32_t point; /* its combination in the plan's grid */
};

static inline struct flow flow_for_load(const struct settings *settings)
{
	return (struct flow){ .test = TEST_BW, .op = OP_WRITE, .size_bytes = settings->load_size };
}

enum { MAX_FLOWS = 512, MAX_TRIALS = 256 };

struct plan {
	struct settings settings; /* those in @grid are the current flow's, or at first the widest */
	unsigned flow_count, trial_count;
	struct flow flows[MAX_FLOWS];
	struct trial trials[MAX_TRIALS]; /* they run after the flows, and are numbered on from them */
	struct grid grid;
};

static inline bool plan_is_doctors(const struct plan *plan)
{
	return plan->trial_count && plan->trials[0].kind == TRIAL_DOCTOR;
}

/* How long a row is measured, if neither a count nor --forever is given. */
uint64_t row_time_ns(const struct settings *settings);

/* Checks plan->settings, then makes a flow of @test for each operation, size and combination. */
int plan_sweep(struct plan *plan, enum test test, struct error *err);

/* The same for a survey: latency, message rate and bandwidth of every operation; then connecting. */
int plan_survey(struct plan *plan, struct error *err);

/* The same for connect: a trial for each combination in @lists. */
int plan_connect(struct plan *plan, const struct conn_lists *lists, struct error *err);

/* Gives each of @rails a thread, unless --threads gave more, and checks the settings again. */
int plan_use_rails(struct plan *plan, unsigned rails, struct error *err);

/* Gives @settings the combination of @flow. Fails as "unsupported" if its options cannot go together on
 * @rails. */
int plan_settings_for(const struct plan *plan, const struct flow *flow, unsigned rails,
		      struct settings *settings, struct error *err);

/* The time that the flows will take, as far as the settings give it: a count without a rate adds none. */
uint64_t plan_time_ns(const struct plan *plan);

json_t *plan_for_peer(const struct plan *plan);
int plan_from_peer(struct plan *plan, json_t *json, struct error *err);
