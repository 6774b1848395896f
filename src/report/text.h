/* SPDX-License-Identifier: BSD-2-Clause */
/* A result as text for a person: each command's view, and the parts that they share. */
#pragma once

#include "util/error.h"
#include "util/quantity.h"

#include <stdio.h>

/* How one command's rows are shown, from the document alone. All three are optional. */
struct view {
	void (*heading)(FILE *out, const json_t *result);
	void (*row)(FILE *out, const json_t *result, const json_t *row); /* as soon as it is measured */
	void (*closing)(FILE *out, const json_t *result);
};

extern const struct view adapters_view, latency_view, bandwidth_view, survey_view, connect_view,
	register_view, cluster_view, trace_view, clock_view, doctor_view, topology_view, locate_view;

/* Words that are printed if the value at @path is true, or is a number or a text that is not 0 or empty. */
struct remark {
	const char *path;
	const char *format;	      /* may have one %s, for that value */
	struct shown (*show)(double); /* NULL unless it is a number */
};

/* @remarks ends with an empty one. */
void text_remarks(FILE *out, const json_t *object, const struct remark *remarks);

/* What a first line starts with, if @end is not RDMA hardware; otherwise "". */
const char *text_not_rdma(const json_t *end);

/* The first line: who was measured over what, and whether that is RDMA at all. */
void text_ends(FILE *out, const json_t *result);

/* Ends a table's line, with the row's status and reason unless it is ok. */
void text_row_end(FILE *out, const json_t *row);

/* An error or a warning. @kind says which. */
void text_problem(FILE *out, const char *kind, const json_t *problem);
