/* SPDX-License-Identifier: BSD-2-Clause */
/* Medians and counts over a matrix, in time that is linear in its cells. */
#include "cluster/link_stats.h"

#include "host/process.h"

#include <stdlib.h>

/* Hoare's selection. */
float median_of(float *figures, size_t count, bool lower_is_better)
{
	if (!count)
		return 0;
	ptrdiff_t wanted = (ptrdiff_t)(count - lower_is_better) / 2;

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

/* Fills in @host's median in each direction, and returns that of both together. */
static float host_median(struct link_stats *s, uint32_t host, float *scratch)
{
	size_t count = 0;

	for (enum link_dir dir = 0; dir < DIR_COUNT; dir++) {
		size_t first = count;

		for (uint32_t other = 0; other < s->matrix->size; other++) {
			scratch[count] = link_stats_figure(s, hop_of(host, dir, other));
			count += scratch[count] > 0;
		}
		s->hosts[host][dir].median = median_of(scratch + first, count - first, s->lower_is_better);
	}
	return median_of(scratch, count, s->lower_is_better);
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

void link_stats_open(struct link_stats *s, const struct matrix *matrix, bool lower_is_better,
		     double threshold)
{
	float *medians = memory_or_exit(calloc(matrix->size, (1 + DIR_COUNT) * sizeof *medians));
	size_t count = 0;

	*s = (struct link_stats){ matrix, lower_is_better,
				  lower_is_better ? 1 / (1 + threshold) : 1 - threshold,
				  .hosts = memory_or_exit(calloc(matrix->size, sizeof *s->hosts)) };
	for (uint32_t host = 0; host < matrix->size; host++) {
		medians[count] = host_median(s, host, medians + matrix->size);
		count += medians[count] > 0;
	}
	s->median = median_of(medians, count, lower_is_better);
	free(medians);
	for (uint32_t from = 0; from < matrix->size; from++)
		for (uint32_t to = 0; to < matrix->size; to++)
			count_link(s, (struct hop){ from, to });
}

void link_stats_close(struct link_stats *s)
{
	free(s->hosts);
}
