/* SPDX-License-Identifier: BSD-2-Clause */
/* How each link and each host of a matrix stands against the rest. */
#pragma once

#include "result/matrix.h"

enum way { WAY_SENDING, WAY_RECEIVING, WAY_COUNT };

/* One host's links in one direction. */
struct record {
	float median; /* 0 if none gave a figure */
	uint32_t measured, slow, failed;
};

struct standing {
	const struct matrix *matrix;
	bool lower_is_better;
	double limit; /* the least merit that passes */

	/* The median of the hosts' medians. Unlike that of all links, it holds while most hosts are sound. */
	float median;
	float best, worst;
	struct hop worst_hop;
	size_t measured, slow, failed;
	struct record (*records)[WAY_COUNT];
};

/* @threshold is how much worse than the median a link may be, as a fraction of it. */
int standing_open(struct standing *standing, const struct matrix *matrix, bool lower_is_better,
		  double threshold, struct error *err);
void standing_close(struct standing *standing);

/* 1 for a @figure that equals @standard, 0.5 for half the bandwidth or twice the latency, 0 for a failure. */
static inline double merit_against(const struct standing *standing, float figure, float standard)
{
	if (figure <= 0)
		return 0;
	return standing->lower_is_better ? standard / figure : figure / standard;
}

static inline double merit_of(const struct standing *standing, float figure)
{
	return merit_against(standing, figure, standing->median);
}

static inline bool standing_is_slow(const struct standing *standing, float figure)
{
	return figure > 0 && merit_of(standing, figure) < standing->limit;
}

/* The link on which @host sends to, or receives from, @other. */
static inline struct hop hop_of(uint32_t host, enum way way, uint32_t other)
{
	return way == WAY_SENDING ? (struct hop){ host, other } : (struct hop){ other, host };
}

static inline float standing_figure(const struct standing *standing, struct hop hop)
{
	return *matrix_cell(standing->matrix, hop.from, hop.to);
}

/* Reorders @figures. Of two in the middle it gives the better, and of none, 0. */
float median_of(float *figures, size_t count, bool lower_is_better);
