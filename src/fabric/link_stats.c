/* SPDX-License-Identifier: BSD-2-Clause */
/* The standard, medians and counts of a matrix, in time that is linear in its cells. */
#include "fabric/link_stats.h"

#include "util/fatal.h"

#include <math.h>

/* More switches on the way can make a healthy link's latency this many times that of the nearest hosts. */
#define DISTANCE_FACTOR 2

/* Hoare's selection. */
float nth_of(float *figures, size_t count, size_t index)
{
	ptrdiff_t wanted = (ptrdiff_t)index;

	for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
		float pivot = figures[wanted];
		ptrdiff_t up = low, down = high;

		while (up <= down) {
			while (figures[up] < pivot)
				up++;
			while (figures[down] > pivot)
				down--;
			if (up > down)
				break;
			float held = figures[up];

			figures[up++] = figures[down];
			figures[down--] = held;
		}
		if (down < wanted)
			low = up;
		if (up > wanted)
			high = down;
	}
	return figures[wanted];
}

float median_of(float *figures, size_t count, bool lower_is_better)
{
	return count ? nth_of(figures, count, (count - lower_is_better) / 2) : 0;
}

/* The median of the figures that are like @top or better. A second step undoes the luck of @top itself. */
static float median_near(const struct link_stats *s, float *figures, size_t count, float top)
{
	for (int step = 0; step < 2; step++) {
		size_t near = 0;

		for (size_t i = 0; i < count; i++) {
			float figure = figures[i];

			if (link_score_against(s, figure, top) < s->margin)
				continue;
			figures[i] = figures[near];
			figures[near++] = figure;
		}
		top = median_of(figures, near, s->lower_is_better);
	}
	return top;
}

/* Fills in @host's figures in each direction, and returns the median of both together. */
static float measure_host(struct link_stats *s, uint32_t host, float *scratch)
{
	size_t total = 0;

	for (enum link_dir dir = 0; dir < DIR_COUNT; dir++) {
		float *figures = scratch + total, best = 0;
		size_t count = 0;

		for (uint32_t other = 0; other < s->matrix->size; other++) {
			float figure = link_stats_figure(s, hop_of(host, dir, other));

			if (figure <= 0)
				continue;
			figures[count++] = figure;
			if (!best || (figure < best) == s->lower_is_better)
				best = figure;
		}
		s->hosts[host][dir].median = median_of(figures, count, s->lower_is_better);
		s->hosts[host][dir].top = median_near(s, figures, count, best);
		total += count;
	}
	return median_of(scratch, total, s->lower_is_better);
}

static float find_standard(const struct link_stats *s, float *tops)
{
	size_t count = 0;

	for (uint32_t host = 0; host < s->matrix->size; host++) {
		tops[count] = s->hosts[host][DIR_SEND].top;
		count += tops[count] > 0;
	}
	if (!count)
		return 0;
	size_t quartile = s->lower_is_better ? count / 4 : count - 1 - count / 4;
	float top = median_near(s, tops, count, nth_of(tops, count, quartile));

	return s->lower_is_better ? MIN(s->median, DISTANCE_FACTOR * top) : top;
}

static void count_link(struct link_stats *s, struct hop hop)
{
	struct host_stats *sender = &s->hosts[hop.from][DIR_SEND], *receiver = &s->hosts[hop.to][DIR_RECV];
	float figure = link_stats_figure(s, hop);

	if (figure == CELL_FAILED)
		s->failed++, sender->failed++, receiver->failed++;
	if (figure <= 0)
		return;
	s->measured++, sender->measured++, receiver->measured++;
	if (link_score(s, figure) < s->limit)
		s->slow++, sender->slow++, receiver->slow++;
	if (!s->best || link_score_against(s, figure, s->best) > 1)
		s->best = figure;
	if (!s->worst || link_score_against(s, figure, s->worst) < 1) {
		s->worst = figure;
		s->worst_hop = hop;
	}
}

void link_stats_set_standard(struct link_stats *s, float standard)
{
	s->standard = standard;
	s->measured = s->slow = s->failed = 0;
	for (uint32_t host = 0; host < s->matrix->size; host++)
		for (struct host_stats *h = s->hosts[host]; h < s->hosts[host] + DIR_COUNT; h++)
			h->measured = h->slow = h->failed = 0;
	for (uint32_t from = 0; from < s->matrix->size; from++)
		for (uint32_t to = 0; to < s->matrix->size; to++)
			count_link(s, (struct hop){ from, to });
}

void link_stats_open(struct link_stats *s, const struct matrix *matrix, bool lower_is_better,
		     double threshold)
{
	float *medians = new_array((size_t)matrix->size * (1 + DIR_COUNT), float);
	double limit = lower_is_better ? 1 / (1 + threshold) : 1 - threshold;
	size_t count = 0;

	*s = (struct link_stats){ matrix, lower_is_better, limit, sqrt(limit),
				  .hosts = memory_or_exit(calloc(matrix->size + 1, sizeof *s->hosts)) };
	for (uint32_t host = 0; host < matrix->size; host++) {
		medians[count] = measure_host(s, host, medians + matrix->size);
		count += medians[count] > 0;
	}
	s->median = median_of(medians, count, lower_is_better);
	link_stats_set_standard(s, find_standard(s, medians));
	free(medians);
}

void link_stats_close(struct link_stats *s)
{
	free(s->hosts);
}
