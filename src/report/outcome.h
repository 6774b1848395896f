/* SPDX-License-Identifier: BSD-2-Clause */
/* What could not be judged: the third outcome, beside good and bad. */
#pragma once

#include "report/text.h"

/* Why @result may lack some of what its run was asked for, as words to follow "the run"; or "". */
struct label result_unfinished(const json_t *result);

/* Adds to the not_judged of @document, as result_not_judged() does, with room for a long command. */
PRINTF(4, 5)
void not_judged_add(json_t *document, const char *code, const char *remedy, const char *format, ...);

/* The first of the array @not_judged, how many more there are, and what would settle the first. */
struct summary {
	char text[2400];
};

struct summary not_judged_summary(const json_t *not_judged);
