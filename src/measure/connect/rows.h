/* SPDX-License-Identifier: BSD-2-Clause */
/* The rows of the test connect: one for each step at each end, and one for the total. */
#pragma once

#include "measure/connect/state.h"
#include "measure/trial_results.h"

/* What one batch came to at the client, beyond what its benchmark holds. */
struct conn_outcome {
	const struct conn_batch *batch;
	const struct settings *settings;
	const char *adapter; /* if each rail has a batch; or NULL */
	unsigned threads;
	struct error unsupported; /* why the method cannot run */
	struct error without_cm;  /* why rdma_cm was passed over */
	double resident_bytes;	  /* that the connections took */
	const json_t *far_steps;  /* from connect_steps_to_json() at the far end, or NULL */
};

/* Whether connections are made at once, so that they have a rate. */
static inline bool connect_has_rate(const struct conn_params *params)
{
	return params->depth > 1 || params->threads > 1;
}

/* A new array with the statistics of each step in order, and then of the total. */
json_t *connect_steps_to_json(const struct conn_bench *bench);

/* @bench is NULL if it has no figures. @err is what ended the batch, if it holds anything. */
void connect_add_rows(struct trial_results *results, const struct conn_outcome *outcome,
		      const struct conn_bench *bench, const struct error *err);
