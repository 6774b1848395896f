/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures one flow. Both ends make the same calls, each in its own role. */
#pragma once

#include "control/session.h"

struct outcome {
	struct test_config cfg;
	struct run_stats ours, theirs; /* if the run was cut short, the leader's holds what is known of it */
	bool ran;		       /* both ends reached the end of the run */
	struct error unsupported;      /* held if either end cannot run the flow; the session goes on */
	json_t *their_facts;	       /* may be NULL */
};

/* Fills in @outcome as far as it got, also on failure. Leaves session->side to be closed. */
int row_measure(struct session *session, const struct flow *flow, struct outcome *outcome, struct error *err);

void outcome_clear(struct outcome *outcome);

static inline const struct run_stats *outcome_leader(const struct outcome *outcome)
{
	return outcome->cfg.leads ? &outcome->ours : &outcome->theirs;
}

static inline const struct run_stats *outcome_follower(const struct outcome *outcome)
{
	return outcome->cfg.leads ? &outcome->theirs : &outcome->ours;
}
