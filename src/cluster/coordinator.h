/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0's own part: it gives out the turns and gathers their readings. */
#pragma once

#include "cluster/rank.h"
#include "cluster/sweep.h"

/* What rank 0 knows of another. */
struct contact {
	json_t *orders;
	uint64_t heard_ns;
	bool busy, ready;
	bool paused; /* during this turn */
	bool lost;   /* it fell silent, and is asked for nothing more */
};

struct director {
	struct rank *rank;
	const struct cluster_request *request;
	json_t *censuses;
	struct roster roster;
	struct contact *contacts;
	bool *described; /* for each member, during one pass */
	bool lost_any;

	struct turn turn;
	json_int_t serial;
	size_t busy, unready;
	bool disturbed; /* a rank paused or was lost during this turn */
	uint64_t beat_ns;
};

/* Waits for every rank's census, and makes the roster. */
int director_open(struct director *director, struct rank *rank, const struct cluster_request *request,
		  struct error *err);

/* Repeats a turn during which a rank paused. Fails on a signal, or if most ranks fall silent. */
int director_measure(struct director *director, const struct turn *turn, struct reading *readings,
		     struct error *err);

void director_close(struct director *director);
