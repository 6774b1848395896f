/* SPDX-License-Identifier: BSD-2-Clause */
/* What a run did to one end: its adapters' counters, its CPU time, and where its memory was. */
#pragma once

#include "result/fields.h"

struct usage {
	bool measured;
	bool never_waited;				      /* a stream hardly ever found its QPs full */
	double user_seconds, system_seconds, off_cpu_seconds; /* NAN if a peer did not say */
	struct opt_count memory_node;
	json_t *counters; /* how much each rose, by the name that its driver gave it; NULL if there are none
			   */
};

/* What a rise of some counters means. @code is that of its warning. */
struct counter_kind {
	const char *code, *meaning, *remedy;
	const char *parts[8];
	bool is_retry;
};

/* Ends with an empty one. */
extern const struct counter_kind counter_kinds[];

/* NULL for a counter that tells of no trouble. */
const struct counter_kind *counter_kind_of(const char *counter);

/* How much the counters of retransmissions and RNR retries rose. */
uint64_t usage_count_retries(const struct usage *usage);

/* Adds @value to the counter called @name, which is made if it is new. */
void counters_add(json_t *counters, const char *name, uint64_t value);

/* Adds each of @counters to @sum, which is made if need be, and returns it. Either may be NULL. */
json_t *counters_merge(json_t *sum, json_t *counters);

/* An entry of a row's ends; NULL unless it was measured. */
json_t *usage_to_json(const struct usage *usage);
void usage_from_json(struct usage *usage, json_t *json);
