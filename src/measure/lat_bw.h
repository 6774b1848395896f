/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures one flow. Both ends make the same calls, each with its own part to play. */
#pragma once

#include "control/session.h"

struct outcome {
	struct shape shape;
	struct tally ours, theirs; /* if the run was cut short, the leader's holds what is known of it */
	bool ran;		   /* both ends reached the end of the run */
	struct error unsupported;  /* held if either end cannot run the flow; the session goes on */
	json_t *their_facts;	   /* may be NULL */
};

/* Fills in @outcome as far as it got, also on failure. Leaves session->end to be closed. */
int row_measure(struct session *session, const struct flow *flow, struct outcome *outcome, struct error *err);

void outcome_clear(struct outcome *outcome);

static inline const struct tally *outcome_leader(const struct outcome *outcome)
{
	return outcome->shape.leads ? &outcome->ours : &outcome->theirs;
}

static inline const struct tally *outcome_follower(const struct outcome *outcome)
{
	return outcome->shape.leads ? &outcome->theirs : &outcome->ours;
}
