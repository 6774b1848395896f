/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every rank does, rank 0 included: it takes a turn's links from rank 0, gives each to a link process,
 * and carries that process's messages to the rank at the other end. One turn may connect while the one before
 * it is measured. Each message but the last two has its turn's "serial".
 *
 *   from rank 0   "turn"     a record for each job to connect, in place of any that have not started; and
 *                            the "rails" whose idle link processes are still needed
 *                 "go"       lets those start, "in_ns" from now. It may ask for "counters" with the "done"
 *                 "give_up"  on the links that keep the others waiting
 *   to rank 0     "ready"    its links have connected or failed
 *                 "done"     a record for each that it dials, any "details", and whether the rank "paused"
 *   between ranks "relay"    one message of a link or, without one, the end of them
 *   to rank 0     "stop"     it has had a signal
 *   both ways     "alive"    once in each time-out
 */
#pragma once

#include "cluster/rank_turn.h"
#include "engine/supervisor.h"

/* A rank that is silent for so many time-outs is given up. A shorter pause only costs a turn. */
enum { RANK_SILENT_TIMEOUTS = 6 };

/* The least that a link is waited for, once half of its turn's hosts are waiting. */
#define RANK_PATIENCE_NS SECOND

struct rank {
	int number, count;
	struct supervisor supervisor;
	struct spawner spawner;

	struct rank_turn connecting, running;
	json_int_t serial; /* the latest turn's */
	bool sent_ready, sent_stop;
	json_t *counters[MAX_FOUND_RAILS]; /* their rises since rank 0 last asked */
	bool owes_counters;
	json_t *early; /* relayed messages that came before their turn */
	uint64_t active_ns, sent_ns, polled_ns;
	uint64_t start_ns; /* of the running turn */

	uint64_t ran_ns, paused_ns;
	uint64_t longest_gap_ns; /* for which it did not run, since it last said "done" */
	bool paused;		 /* since then, and for long enough to fail a link */
};

/* Starts the spawner and MPI, and tells rank 0 of this host. It can fail only before MPI has started. */
int rank_open(struct rank *rank, const struct cluster_request *request, struct error *err);

/* A clock that stops while this rank does not run, so that its pause is not taken for another's silence. */
uint64_t rank_awake_ns(struct rank *rank);

/* Does the rank's work until @until_ns on that clock. Returns earlier with any other message. */
json_t *rank_poll(struct rank *rank, uint64_t until_ns, int *from);

/* Ends the link processes. MPI is still to be ended. */
void rank_close(struct rank *rank);
