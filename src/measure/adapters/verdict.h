/* SPDX-License-Identifier: BSD-2-Clause */
/* What the figures of the command adapters say of each rail. */
#pragma once

#include "control/session.h"

/* What the attempts at one measurement came to, for one rail. */
struct rail_figure {
	double gbps;	  /* the best; looped back, at most the line rate; 0 if there is none */
	double line_gbps; /* 0 if unknown */
	unsigned trusted; /* attempts in which our own threads were not the limit */
};

struct rail_latency {
	double ns; /* the lowest median of the attempts; 0 if there is none */
	unsigned trusted;
};

/* A lack of CPU time can only lower a figure. So one attempt can pass a rail, but two must fault it. */
enum { ATTEMPTS = 4, ATTEMPTS_TO_FAULT = 2 };

struct adapters_figures {
	const struct session *session; /* its pairs are the rails */
	json_t *result;
	struct rail_figure alone[MAX_RAILS], together[MAX_RAILS];
	struct rail_latency latency[MAX_RAILS];
	bool passed_together[MAX_RAILS]; /* in some attempt */
};

/* The least bandwidth that passes. */
double least_alone(const struct adapters_figures *figures, unsigned rail);
double least_together(const struct adapters_figures *figures, unsigned rail);
double least_across(const struct adapters_figures *figures, unsigned near, unsigned far);

static inline bool figure_is_short(const struct rail_figure *figure, double least_gbps)
{
	return !figure->gbps || figure->gbps < least_gbps;
}

static inline bool figure_is_fault(const struct rail_figure *figure, double least_gbps)
{
	return figure->gbps < least_gbps && figure->trusted >= ATTEMPTS_TO_FAULT;
}

bool latency_is_high(const struct adapters_figures *figures, unsigned rail);

/* Each adds findings, and what could not be judged, to the result. */
void judge_alone(const struct adapters_figures *figures);
void judge_latency(const struct adapters_figures *figures);

/* For when no attempt passed. Only attempts in which a rail fell short count in figures->together. */
void judge_together(const struct adapters_figures *figures);

void judge_across(const struct adapters_figures *figures, unsigned near, unsigned far,
		  const struct rail_figure *figure);

/* @unreached is by the far rail. */
void judge_unreached(const struct adapters_figures *figures, unsigned near, const bool *unreached);
