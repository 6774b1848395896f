/* SPDX-License-Identifier: BSD-2-Clause */
/* The ends that a rank has of one turn's links. It carries their messages, and holds them at the gate. */
#pragma once

#include "cluster/spawner.h"
#include "control/channel.h"

struct link_end {
	int id, peer_rank, process;
	bool dials, over;
	json_t *counters; /* the rank's sums for its rail */
	bool at_gate;	  /* the other end's "gate" has come, and is held until the turn starts */
	struct channel control, report;
	uint64_t heard_ns;
};

/* Times are on the clock of rank_awake_ns(). */
struct rank_turn {
	struct spawner *spawner;
	json_int_t serial;
	bool started;
	size_t count;
	struct link_end *ends; /* NULL while there is no turn */
	/* Of the links that it dials, as they end: a struct reading_record, and an object. */
	struct bytes readings;
	json_t *details;
};

/*
 * Has a link process begin to connect for each job of a "turn" @message. @counters has an object for each
 * rail, to which the rises of its port's counters are added.
 */
void rank_turn_open(struct rank_turn *turn, struct spawner *spawner, const json_t *message, json_t **counters,
		    uint64_t now_ns);

/* Takes a "relay" message that has the turn's serial. */
void rank_turn_deliver(struct rank_turn *turn, const json_t *envelope);

/* Opens the gate. */
void rank_turn_start(struct rank_turn *turn);

/* Passes on what the link processes have said, and returns whether there was any. */
bool rank_turn_poll(struct rank_turn *turn, uint64_t now_ns, uint64_t timeout_ns);

/* Whether every link is over or, before the start, at the gate. */
bool rank_turn_is_through(const struct rank_turn *turn);

/* Fails the links that keep that from being so, and returns whether there were any. */
bool rank_turn_give_up(struct rank_turn *turn);

/* The body of a "done" message. @with_counters moves the sums for the turn's rails into it. */
json_t *rank_turn_take_outcome(struct rank_turn *turn, bool with_counters);

enum { POLL_FDS_PER_END = 4 };

/* Returns how many of @fds it filled in. */
size_t rank_turn_wants(const struct rank_turn *turn, struct pollfd *fds);

/* Kills the processes of the links that are not over. Safe to repeat. */
void rank_turn_close(struct rank_turn *turn);
