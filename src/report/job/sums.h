/* SPDX-License-Identifier: BSD-2-Clause */
/* The figures that a trace has for a QP, and for an adapter, a peer or a rank, which are sums of QPs. */
#pragma once

#include "report/label.h"

/* Each count is the key of the same name in a row. */
struct traffic {
	uint64_t queue_pairs, operations, bytes, received, received_bytes, failed, flushed, outstanding;
	uint64_t timed; /* completions, whose times are the row's completion_ns */
	double timed_ns, longest_ns;
};

void traffic_add(struct traffic *sum, const struct traffic *more);

/* For qsort(): one with a failure comes first, and then the busier. */
int traffic_order(const struct traffic *a, const struct traffic *b);

/* Sets the keys in @row, and returns it. */
json_t *traffic_to_json(json_t *row, const struct traffic *traffic);
struct traffic traffic_from_json(const json_t *row);
void row_add_traffic(json_t *row, const struct traffic *more);

/* A trace's row of that @kind, with no traffic yet. It takes over @params. */
json_t *sum_row_new(const char *kind, json_t *params);

/* The row at @name in the object @rows, where it is put if it is new. */
json_t *sum_row(json_t *rows, const char *name, const char *kind);

/* Bytes to three digits: 1.25 GiB */
struct shown show_amount(double bytes);

/* "a write of 64 KiB failed with retry_exc_err (12)", for the failure of a QP's row. */
struct label failure_label(const json_t *failure);
