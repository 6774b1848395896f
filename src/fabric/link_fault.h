/* SPDX-License-Identifier: BSD-2-Clause */
/* A cause of slow or failed links, and the finding that it becomes in a result. */
#pragma once

#include "fabric/link_stats.h"

enum link_fault_kind {
	FAULT_HOST,
	FAULT_PAIR,
	FAULT_GROUP,
	FAULT_PATH, /* many links to or from some hosts, whose other links are healthy */
	FAULT_RAIL,
	FAULT_LINE_RATE,
};

enum { MOST_PATHS = 128 };

/* What one link gave with each of several flow labels. */
struct path_survey {
	uint32_t tried, bad;
	uint16_t bad_labels[MOST_PATHS];
};

struct link_fault {
	enum link_fault_kind kind;
	bool unreachable; /* rather than slow */
	uint32_t *hosts;  /* places in the matrix, in order */
	uint32_t host_count;
	float figures[DIR_COUNT]; /* of the hosts, or a pair's first; 0 in a direction that is not slow */
	float standard;		  /* what a healthy link gives; for FAULT_LINE_RATE, the line rate */
	size_t links;		  /* of a FAULT_PATH */
	bool both_ends;		  /* of those are among the hosts, and not only the nearer to the cause */
	struct hop sample;	  /* a bad link of a pair, group or path */
	struct path_survey paths; /* of that link */
	float ratio;		  /* of oversubscription, if a group's links are slow only together */
};

struct fault_list {
	struct link_fault *items;
	size_t count, room;
};

/* Returns a fault with room for its hosts, which is valid until the next is added. */
struct link_fault *fault_list_add(struct fault_list *list, enum link_fault_kind kind, uint32_t host_count);
void fault_list_close(struct fault_list *list);

/* What a finding says of the matrix that its fault is from. */
struct matrix_labels {
	const char *const *hosts; /* the name at each place */
	size_t first_end;	  /* the index of the first place among the result's ends */
	unsigned rail;
	const char *rail_name;	     /* its device or interface; NULL if there is only one rail */
	bool latency;		     /* the figures are in ns, and not in Gb/s */
	const char *workload;	     /* such as "write of 64 KiB" */
	const struct error *failure; /* why links failed, or NULL */
};

json_t *link_fault_to_json(const struct link_fault *fault, const struct matrix_labels *labels);

/* A cell to the digits that it has. */
json_t *cell_figure(float cell);

/* The names at @places as one of Slurm's host lists. The caller frees it. */
char *matrix_host_list(const struct matrix_labels *labels, const uint32_t *places, size_t count);

/* Sets @result's "drain" to the hosts that its findings blame alone, and those in its "left_out", if any. */
void result_list_drain(json_t *result);
