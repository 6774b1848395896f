/* SPDX-License-Identifier: BSD-2-Clause */
/* One flow on one rail: its matrix, and the only way to measure its links. */
#pragma once

#include "cluster/fault_map.h"
#include "cluster/result.h"
#include "cluster/runner.h"
#include "cluster/schedule.h"

struct host_progress {
	uint32_t failures;
	bool worked;
	double gigabits, seconds; /* what it received in this turn */
};

/* What is known of a link that a turn did not wait for. */
enum give_up { NOT_GIVEN_UP, GIVEN_UP, FAILED_AGAIN /* with its whole time-out */ };

struct sweep_pass {
	struct sweep *sweep;
	struct cluster_result out;
	struct fault_map *faults;
	struct matrix matrix; /* once it is in the row, the diagnosis may change it */
	bool *starved;	      /* for each cell */
	size_t starved_count;
	bool starved_hold; /* a sample of the healthy ones gave the same figures with enough CPU time */
	uint8_t *give_ups; /* an enum give_up for each cell */
	bool any_given_up;
	struct host_progress *hosts;
	float *totals; /* of what a host received in one turn */
	size_t total_count;
	bool anything_worked;
	bool started, in_row;
	uint32_t retests;
	uint64_t retest_ns; /* spent so far */
};

/* One flow on every rail. */
struct sweep {
	struct cluster_request *request;
	const struct cluster_layout *layout;
	const struct link_runner *runner;
	struct link_schedule schedule;
	unsigned flow;
	bool packed;		   /* the matrices, in the result */
	struct sweep_pass *passes; /* for each rail */
	uint64_t checkpoint_ns;
	struct error *err; /* if it is held, the whole test must end */
};

static inline uint8_t *pass_give_up(const struct sweep_pass *pass, struct hop hop)
{
	return &pass->give_ups[(size_t)hop.from * pass->matrix.size + hop.to];
}

int pass_open(struct sweep_pass *pass, struct sweep *sweep, unsigned rail, struct fault_map *faults);
void pass_close(struct sweep_pass *pass);

/* @path is 0 for the link as the matrix has it; on RoCE, others have other flow labels. */
struct turn_link pass_link(const struct sweep_pass *pass, struct hop hop, uint32_t path);

/* Not if it is known, or all but known, that it would fail. */
bool pass_is_worth_trying(const struct sweep_pass *pass, struct hop hop);

/* Puts a reading into the matrix. */
void pass_record(struct sweep_pass *pass, struct hop hop, const struct link_reading *reading);

/* Adds up what each host received in a turn, from its links that are on this rail. */
void pass_add_host_totals(struct sweep_pass *pass, const struct link_turn *turn,
			  const struct link_reading *readings);

void pass_open_stats(const struct sweep_pass *pass, struct link_stats *stats);
void pass_fill_row(struct sweep_pass *pass, json_t *row, const struct link_stats *stats);

/* Runs a turn, and keeps what its readings say besides their figures. */
int sweep_measure(struct sweep *sweep, const struct link_turn *turn, struct link_reading *readings);

/* Now and then, saves what there is so far. */
void sweep_checkpoint(struct sweep *sweep);
