/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranks the hosts of results that measured the same rows, each on another host. */
#pragma once

#include "util/error.h"

#include <stdio.h>

struct ranking {
	json_t *tables; /* of table.h, the worst host first; none unless three hosts or more have the same row
			 */
	json_t *outliers; /* a sentence for each host that stands out */
};

struct ranking ranking_of(const json_t *results);
void ranking_free(struct ranking *ranking);

/* Prints nothing if there is no ranking. */
void ranking_print(FILE *out, const json_t *results);
