/* SPDX-License-Identifier: BSD-2-Clause */
/* Location in a live run, which measures the deciding links itself. */
#pragma once

#include "fabric/cover.h"
#include "fabric/locate.h"

#define NO_SCORE (-1.0F)

struct link_prober {
	/* Measures links that share no cable, at once. A score stays NO_SCORE if there is no true one. */
	int (*measure)(void *context, const struct cover_link *links, size_t count, float *scores,
		       struct error *err);
	void *context;
};

/* Adds to @evidence's links, which are from malloc(). If it fails, @location is what was known by then. */
int locate_and_confirm(struct location *location, struct evidence *evidence, const struct link_prober *prober,
		       struct error *err);

/* Orders anything that starts as an end_pair does. */
int end_pair_compare(const void *left, const void *right);
