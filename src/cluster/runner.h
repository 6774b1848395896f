/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the links are measured: on the ranks, or on a simulated cluster. */
#pragma once

#include "cluster/turn.h"

struct link_runner {
	/* Fails only if the whole test must end. */
	int (*measure)(void *context, const struct link_turn *turn, struct link_reading *readings,
		       struct error *err);
	/* Called between turns with the matrix's row, and then with NULL. Retests count on from @turns. */
	void (*progress)(void *context, const json_t *row, uint32_t turn, uint32_t turns);
	void *context;
};
