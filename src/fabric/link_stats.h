/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares each link and each host of a matrix with the best that links reach. */
#pragma once

#include "result/matrix.h"

enum link_dir { DIR_SEND, DIR_RECV, DIR_COUNT };

/* One host's links in one direction. */
struct host_stats {
	float median; /* 0 if none gave a figure */
	float top;    /* the median of its best links */
	uint32_t measured, slow, failed;
};

struct link_stats {
	const struct matrix *matrix;
	bool lower_is_better;
	double limit;  /* the least score that passes */
	double margin; /* half way there: figures that score this against each other count as alike */

	float standard; /* what a healthy link gives. It holds while a quarter of the hosts have one. */
	float median;	/* of the hosts' medians */
	float best, worst;
	struct hop worst_hop;
	size_t measured, slow, failed;
	struct host_stats (*hosts)[DIR_COUNT];
};

/* @threshold is how much worse than the standard a link may be, as a fraction of it. */
void link_stats_open(struct link_stats *link_stats, const struct matrix *matrix, bool lower_is_better,
		     double threshold);

/* Counts the slow links anew. */
void link_stats_set_standard(struct link_stats *link_stats, float standard);
void link_stats_close(struct link_stats *link_stats);

/* 1 for a @figure that equals @baseline, 0.5 for half the bandwidth or twice the latency, 0 for a failure. */
static inline double link_score_against(const struct link_stats *link_stats, float figure, float baseline)
{
	if (figure <= 0)
		return 0;
	return link_stats->lower_is_better ? baseline / figure : figure / baseline;
}

static inline double link_score(const struct link_stats *link_stats, float figure)
{
	return link_score_against(link_stats, figure, link_stats->standard);
}

static inline bool link_stats_is_slow(const struct link_stats *link_stats, float figure)
{
	return figure > 0 && link_score(link_stats, figure) < link_stats->limit;
}

/* The link on which @host sends to, or receives from, @other. */
static inline struct hop hop_of(uint32_t host, enum link_dir dir, uint32_t other)
{
	return dir == DIR_SEND ? (struct hop){ host, other } : (struct hop){ other, host };
}

static inline float link_stats_figure(const struct link_stats *link_stats, struct hop hop)
{
	return *matrix_cell(link_stats->matrix, hop.from, hop.to);
}

/* Reorders @figures, and gives the one that would be at @index if they were sorted. */
float nth_of(float *figures, size_t count, size_t index);

/* Reorders @figures. Of two in the middle it gives the better, and of none, 0. */
float median_of(float *figures, size_t count, bool lower_is_better);
