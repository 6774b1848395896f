/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0 makes a job for each end of a turn's links, and sends them to the ranks to connect. */
#pragma once

#include "cluster/coordinator_state.h"

static inline struct rank_state *rank_of(const struct coordinator *c, uint32_t host)
{
	return &c->states[c->layout.hosts[host].rank];
}

static inline uint64_t *described_rails(const struct coordinator *c, unsigned flow, uint32_t host)
{
	return &c->described[(size_t)flow * c->layout.size + host];
}

static inline struct hop dialled(const struct coordinator *c, const struct link_turn *turn, size_t id)
{
	return hop_as_dialled(&c->request->flows[turn->flow], turn->links[id].hop);
}

/* How links wait where two may want the same CPU. Retests follow suit, so that they can be compared. */
int turn_waiting_flag(const struct coordinator *c, unsigned flow);

/* Whether the ranks already have the jobs of @turn. */
bool turn_is_connecting(const struct coordinator *c, const struct link_turn *turn);

/* A rank that has no part in @turn is told too, if it is connecting links that are no longer wanted. */
void turn_send(struct coordinator *c, const struct link_turn *turn);
