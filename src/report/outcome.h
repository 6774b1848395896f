/* SPDX-License-Identifier: BSD-2-Clause */
/* How a run ended, and what could not be judged: the third outcome, beside good and bad. */
#pragma once

#include "report/label.h"

static inline bool result_has_error(const json_t *result)
{
	return json_is_object(json_object_get(result, "error"));
}

/* Whether it has an error other than a signal. */
static inline bool result_failed(const json_t *result)
{
	return result_has_error(result) && !text_is(json_object_get(result, "error"), "code", "interrupted");
}

static inline bool result_is_cluster(const json_t *result)
{
	return json_object_get(item_at(result, "ends", END_NEAR), "rail");
}

static inline const json_t *result_last_row(const json_t *result)
{
	return item_at(result, "results", count_at(result, "results") - 1);
}

/* Why @result may lack some of what its run was asked for, as words to follow "the run"; or "". */
struct label result_unfinished(const json_t *result);

/* As result_not_judged(), with room for a long command as the @remedy. Takes over @message. */
void not_judged_add(json_t *document, const char *code, const char *remedy, json_t *message);

struct summary {
	char text[2400];
};

/* The first of the array @not_judged, how many more there are, and what would settle the first. */
struct summary not_judged_summary(const json_t *not_judged);
