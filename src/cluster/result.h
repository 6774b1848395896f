/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes what one flow on one rail has shown into the result: ends, rows, findings and warnings. */
#pragma once

#include "cluster/turn.h"
#include "fabric/judge.h"

#define STARVED_REMEDY "run it while the hosts are idle, or name free CPUs with --cpu"

struct cluster_result {
	json_t *result;
	const struct cluster_layout *layout;
	const struct flow *flow;
	unsigned rail;
	json_t *row;	    /* the matrix's */
	json_t *retests;    /* the rows that follow it */
	const char **names; /* of the hosts */
	json_t **failures;  /* for each host, the error of the last of its links that failed */
	double threshold_percent;
	bool packed; /* the result is too large for a number in each cell */
	struct error first_failure;
	size_t compared; /* hosts of findings that were compared with the others */
};

/* The bad links that no cause explains. */
struct unexplained_links {
	size_t cleared;		     /* slow at first, and not when alone */
	size_t between_groups;	     /* the same, but from one group to another */
	double first_sum, alone_sum; /* of the figures of both those kinds */
	size_t cleared_starved;	     /* slow at first, but for want of CPU time */
	size_t recovered;	     /* failed at first, and then worked */
	size_t starved;		     /* still bad, but only in starved runs */
	size_t untested;
	struct hop first_recovered;
};

/* Labels 1 to 16383 give RoCE's packets different UDP source ports, by which switches choose a path. */
enum { FLOW_LABELS = 16383, FLOW_LABEL_PER_SENDER = 127 };

static inline uint32_t flow_label_of(struct hop hop, uint32_t path)
{
	return 1 + (hop.from * FLOW_LABEL_PER_SENDER + hop.to + path) % FLOW_LABELS;
}

/* Fails if `report` could not read the result, and otherwise says whether its matrices must be packed. */
int cluster_result_plan(const struct cluster_request *request, const struct cluster_layout *layout,
			size_t links, bool *packed, struct error *err);

/* Gives @result an end for each host on each rail, rail by rail. */
void cluster_result_list_ends(json_t *result, const struct cluster_layout *layout);

void cluster_result_open(struct cluster_result *cluster_result, const struct cluster_request *request,
			 const struct cluster_layout *layout, unsigned rail, const struct flow *flow);
void cluster_result_close(struct cluster_result *cluster_result);

/* Frees the reading's details. */
void cluster_result_add_reading(struct cluster_result *cluster_result, const struct turn_link *link,
				const struct link_reading *reading);

/* Whether it would keep the row of one more retest. */
bool cluster_result_has_room(const struct cluster_result *cluster_result);

/* The line rate of most ports of the rail; 0 if it is unknown, or they are software. */
double cluster_result_hardware_gbps(const struct cluster_result *cluster_result);

/* Whether two rails have the same kind of port, and so should give the same. */
bool cluster_result_rails_are_alike(const struct cluster_result *one, const struct cluster_result *other);

/* Adds the matrix and its summary to @row. */
void cluster_result_fill_row(const struct cluster_result *cluster_result, json_t *row,
			     const struct link_stats *link_stats);

/* @starved has a flag for each cell of the matrix that @row already has. */
void cluster_result_list_starved(const struct cluster_result *cluster_result, json_t *row,
				 const bool *starved, const struct link_stats *link_stats);

/* Adds to the row's matrix a figure that the verdict used in place of the first. */
void cluster_result_add_retested(struct cluster_result *cluster_result, struct hop hop, float cell);

/* Takes over @row, and appends it and the retests' rows to the result. It was cut short if @why is held. */
void cluster_result_add_rows(struct cluster_result *cluster_result, json_t *row, const struct error *why);

/* Says, naming the matrix, what keeps it from being a pass. */
void cluster_result_not_judged(struct cluster_result *cluster_result, const char *code, const char *remedy,
			       const char *text);

void cluster_result_add_fault(struct cluster_result *cluster_result, const struct link_fault *fault);
void cluster_result_add_corrupt(struct cluster_result *cluster_result, struct hop hop);
void cluster_result_add_unexplained(struct cluster_result *cluster_result,
				    const struct unexplained_links *unexplained);

/* So many @links were slow only together. @ratio is for when the judgement has no groups to say more. */
void cluster_result_add_oversubscription(struct cluster_result *cluster_result,
					 const struct judgement *judgement, size_t links, double ratio);

/* When no link gave a figure: marks the row, and sets @no_link_works unless the flow is only unsupported. */
void cluster_result_give_up(struct cluster_result *cluster_result, struct error *no_link_works);
