/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every rank does, rank 0 included: it takes a turn's links from rank 0, has a process started
 * for each, and carries that process's messages to the rank at the other end.
 *
 *   from rank 0   "turn"   its "serial", "flow" and "bouts", one for each end of a link that is here
 *                 "go"     lets the links start, if the turn is "gated"
 *   to rank 0     "ready"  the links that it dials have connected or failed
 *                 "done"   with a reading for each of those, and whether the rank "paused"
 *                 "stop"   it has had a signal
 *   both ways     "alive"  once in each time-out
 *   between ranks "relay"  one message of a link or, without one, the end of them
 */
#pragma once

#include "cluster/spawner.h"
#include "control/channel.h"
#include "engine/supervisor.h"

/* A rank that is silent for so many time-outs is given up. A shorter pause only costs a turn. */
enum { RANK_SILENT_TIMEOUTS = 6 };

/* One end of a link in progress. */
struct link_end {
	json_int_t id;
	int peer;
	bool dials, over;
	struct channel control, report;
	json_t *armed; /* the far end's message that lets the link start, held at the gate */
	uint64_t heard_ns;
};

struct rank {
	int number, count;
	struct supervisor supervisor;
	struct spawner spawner;

	json_int_t serial;
	bool gated, sent_ready, sent_stop;
	size_t link_count;
	struct link_end links[2 * CLUSTER_MAX_FAN];
	json_t *readings; /* NULL between turns */
	json_t *early;	  /* relayed messages that came before their turn */
	uint64_t active_ns, sent_ns;

	uint64_t ran_ns, paused_ns;
	bool paused; /* since it last said "done" */
};

/* Starts the spawner and MPI, and tells rank 0 of this host. It can fail only before MPI has started. */
int rank_open(struct rank *rank, const struct cluster_request *request, struct error *err);

/* A clock that stops while this rank does not run, so that its pause is not taken for another's silence. */
uint64_t rank_awake_ns(struct rank *rank);

/* Does the rank's work until @until_ns on that clock. Returns earlier with any other message. */
json_t *rank_poll(struct rank *rank, uint64_t until_ns, int *from);

/* Ends the link processes. MPI is still to be ended. */
void rank_close(struct rank *rank);
