/* SPDX-License-Identifier: BSD-2-Clause */
/* What rank 0 knows of the ranks and of their turns. */
#pragma once

#include "cluster/rank.h"
#include "cluster/turn.h"

/* What rank 0 knows of another. */
struct rank_state {
	struct bytes jobs; /* while a turn is put together */
	uint64_t heard_ns;
	json_int_t gave_up_serial; /* of the latest turn in which it was told to give up */
	bool connecting, ready;	   /* it has links in the turn that is connecting; they have connected */
	bool awaited;
	bool in_next; /* it has links in the turn after this one */
	bool paused;  /* during this turn */
	bool lost;    /* it fell silent, and is asked for nothing more */
};

/* The latest turn that the ranks were sent. */
struct connecting_turn {
	json_int_t serial;
	struct link_turn turn; /* has no links once it has started */
	struct turn_link *links;
};

struct coordinator {
	struct rank *rank;
	const struct cluster_request *request;
	char host[72];

	struct cluster_layout layout;
	struct cpu_budget budget;
	struct rank_state *states;
	uint64_t *described; /* for each flow and host, a bit for each rail whose facts the result has */
	bool lacks_events[MAX_FLOWS];
	float best_cell[MAX_FLOWS]; /* the highest so far */
	bool lost_any;
	uint64_t heartbeat_ns;
	uint64_t send_ns; /* what it takes to send one rank its "go" */

	struct connecting_turn connecting;

	/* The turn that is being measured. */
	json_int_t serial;
	struct link_reading *readings;
	size_t reading_count;
	json_t *counters; /* all that the ranks have sent, each as [id, dials, counters] */
	size_t awaited;	  /* ranks */
	bool started, any_worked;
	bool disturbed;	  /* a rank paused or was lost */
	bool unsupported; /* a link cannot run as it was asked to */
};
