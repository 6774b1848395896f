/* SPDX-License-Identifier: BSD-2-Clause */
/* What a run did to one end: its adapters' counters, its CPU time, and where its memory was. */
#pragma once

#include "result/fields.h"

enum { MAX_PORT_COUNTERS = 256 };

struct port_counter {
	char name[48];
	uint64_t value;
};

/* Start it zeroed. */
struct counters {
	bool readable; /* the adapter has some, though perhaps none that changed */
	unsigned count;
	struct port_counter item[MAX_PORT_COUNTERS];
};

#define for_each_counter(name, counters)                                                                     \
	for (const struct port_counter *(name) = (counters)->item;                                           \
	     (name) < (counters)->item + (counters)->count; (name)++)

struct usage {
	bool measured;
	bool never_waited; /* a stream hardly ever found its QPs full */
	double user_seconds, system_seconds, off_cpu_seconds;
	struct opt_count memory_node;
	struct counters counters; /* those that changed, and by how much */
};

/* Adds @value to the counter called @name, which is made if it is new. */
void counters_add(struct counters *counters, const char *name, uint64_t value);

/* An entry of a row's ends; NULL unless it was measured. */
json_t *usage_to_json(const struct usage *usage);
void usage_from_json(struct usage *usage, json_t *json);
