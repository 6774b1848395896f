/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranks the hosts of results that measured the same rows, each on another host. */
#pragma once

#include "report/table.h"

struct ranking {
	char *tables; /* printed, the worst host first; empty unless three hosts or more have the same row */
	size_t length;
	json_t *outliers; /* a sentence for each host that stands out */
};

struct ranking ranking_of(const json_t *results, const struct markup *markup);
void ranking_free(struct ranking *ranking);

/* Prints nothing if there is no ranking. */
void ranking_print(FILE *out, const json_t *results);
