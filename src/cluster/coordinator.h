/* SPDX-License-Identifier: BSD-2-Clause */
/* Rank 0's own part: it gives out the turns and gathers their readings. */
#pragma once

#include "cluster/coordinator_state.h"

/* Waits for every rank's host info, and makes the layout. */
int coordinator_open(struct coordinator *coordinator, struct rank *rank,
		     const struct cluster_request *request, struct error *err);

/*
 * Connects the next turn meanwhile, if the CPUs allow. Repeats a turn during which a rank paused. Fails on a
 * signal, or if most ranks fall silent.
 */
int coordinator_measure(struct coordinator *coordinator, const struct link_turn *turn,
			struct link_reading *readings, struct error *err);

void coordinator_close(struct coordinator *coordinator);
