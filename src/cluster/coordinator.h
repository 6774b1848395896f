/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0's own part: it gives out the turns and gathers their readings. */
#pragma once

#include "cluster/rank.h"
#include "cluster/turn.h"

/* What rank 0 knows of another. */
struct rank_state {
	json_t *link_ends;
	uint64_t heard_ns;
	bool busy, ready;
	bool described; /* the result has the facts of its end, for this rail and flow */
	bool paused;	/* during this turn */
	bool lost;	/* it fell silent, and is asked for nothing more */
};

struct coordinator {
	struct rank *rank;
	const struct cluster_request *request;

	struct cluster_layout layout;
	struct rank_state *states;

	bool lost_any;

	struct link_turn turn;
	json_int_t serial;
	size_t busy, unready;
	bool disturbed; /* a rank paused or was lost during this turn */
	uint64_t heartbeat_ns;
};

/* Waits for every rank's host info, and makes the layout. */
int coordinator_open(struct coordinator *coordinator, struct rank *rank,
		     const struct cluster_request *request, struct error *err);

/* Repeats a turn during which a rank paused. Fails on a signal, or if most ranks fall silent. */
int coordinator_measure(struct coordinator *coordinator, const struct link_turn *turn,
			struct link_reading *readings, struct error *err);

void coordinator_close(struct coordinator *coordinator);
