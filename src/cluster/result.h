/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes what one flow on one rail has shown into the result: ends, rows, findings and warnings. */
#pragma once

#include "cluster/diagnose.h"
#include "cluster/turn.h"

#define STARVED_REMEDY "run it while the hosts are idle, or name free CPUs with --cpu"

struct cluster_result {
	json_t *result;
	const struct cluster_layout *layout;
	const struct flow *flow;
	unsigned rail;
	json_t *row; /* the matrix's; the caller adds it to the result, and drops this reference */
	double threshold_percent;
	size_t first_row; /* its place there, before the rows of its retests */
	struct error first_failure, last_failure;
};

/* Gives @result an end for each host on each rail, rail by rail. */
void cluster_result_list_ends(json_t *result, const struct cluster_layout *layout);

void cluster_result_open(struct cluster_result *cluster_result, const struct cluster_request *request,
			 const struct cluster_layout *layout, unsigned rail, const struct flow *flow);

/* Frees the reading's details. */
void cluster_result_add_reading(struct cluster_result *cluster_result, struct hop hop,
				const struct link_reading *reading);

/* Adds the matrix and its summary to @row. */
void cluster_result_fill_row(const struct cluster_result *cluster_result, json_t *row,
			     const struct link_stats *link_stats);

/* @starved has a flag for each cell of the matrix that @row already has. */
void cluster_result_list_starved(const struct cluster_result *cluster_result, json_t *row,
				 const bool *starved);

/* Says, naming the matrix, what keeps it from being a pass. */
void cluster_result_not_judged(struct cluster_result *cluster_result, const char *code, const char *remedy,
			       const char *text);

void cluster_result_add_fault(struct cluster_result *cluster_result, struct retested_fault fault);
void cluster_result_add_unexplained(struct cluster_result *cluster_result,
				    const struct unexplained_links *unexplained);

/* When no link gave a figure: marks the row, and sets @no_link_works unless the flow is only unsupported. */
void cluster_result_give_up(struct cluster_result *cluster_result, struct error *no_link_works);
