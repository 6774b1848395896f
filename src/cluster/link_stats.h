/* SPDX-License-Identifier: BSD-2-Clause */
/* How each link and each host of a matrix stands against the rest. */
#pragma once

#include "result/matrix.h"

enum way { WAY_SENDING, WAY_RECEIVING, WAY_COUNT };

/* One host's links in one direction. */
struct host_stats {
	float median; /* 0 if none gave a figure */
	uint32_t measured, slow, failed;
};

struct link_stats {
	const struct matrix *matrix;
	bool lower_is_better;
	double limit; /* the least merit that passes */

	/* The median of the hosts' medians. Unlike that of all links, it holds while most hosts are sound. */
	float median;
	float best, worst;
	struct hop worst_hop;
	size_t measured, slow, failed;
	struct host_stats (*records)[WAY_COUNT];
};

/* @threshold is how much worse than the median a link may be, as a fraction of it. */
int link_stats_open(struct link_stats *link_stats, const struct matrix *matrix, bool lower_is_better,
		    double threshold, struct error *err);
void link_stats_close(struct link_stats *link_stats);

/* 1 for a @figure that equals @standard, 0.5 for half the bandwidth or twice the latency, 0 for a failure. */
static inline double merit_against(const struct link_stats *link_stats, float figure, float standard)
{
	if (figure <= 0)
		return 0;
	return link_stats->lower_is_better ? standard / figure : figure / standard;
}

static inline double merit_of(const struct link_stats *link_stats, float figure)
{
	return merit_against(link_stats, figure, link_stats->median);
}

static inline bool link_stats_is_slow(const struct link_stats *link_stats, float figure)
{
	return figure > 0 && merit_of(link_stats, figure) < link_stats->limit;
}

/* The link on which @host sends to, or receives from, @other. */
static inline struct hop hop_of(uint32_t host, enum way way, uint32_t other)
{
	return way == WAY_SENDING ? (struct hop){ host, other } : (struct hop){ other, host };
}

static inline float link_stats_figure(const struct link_stats *link_stats, struct hop hop)
{
	return *matrix_cell(link_stats->matrix, hop.from, hop.to);
}

/* Reorders @figures. Of two in the middle it gives the better, and of none, 0. */
float median_of(float *figures, size_t count, bool lower_is_better);
