/* SPDX-License-Identifier: BSD-2-Clause */
/* Medians and counts over a matrix, in time that is linear in its cells. */
#include "cluster/link_stats.h"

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
		low = down < wanted ? up : low;
		high = up > wanted ? down : high;
	}
	return figures[wanted];
}

/* Fills in the medians of @host's records, and returns that of both together. */
static float host_median(struct link_stats *s, uint32_t host, float *scratch)
{
	size_t count = 0;

	for (enum way way = 0; way < WAY_COUNT; way++) {
		size_t first = count;

		for (uint32_t other = 0; other < s->matrix->size; other++) {
			scratch[count] = link_stats_figure(s, hop_of(host, way, other));
			count += scratch[count] > 0;
		}
		s->records[host][way].median = median_of(scratch + first, count - first, s->lower_is_better);
	}
	return median_of(scratch, count, s->lower_is_better);
}

static void count_link(struct link_stats *s, struct hop hop)
{
	struct host_stats *sender = &s->records[hop.from][WAY_SENDING],
			  *receiver = &s->records[hop.to][WAY_RECEIVING];
	float figure = link_stats_figure(s, hop);

	if (figure == CELL_FAILED)
		s->failed++, sender->failed++, receiver->failed++;
	if (figure <= 0)
		return;
	s->measured++, sender->measured++, receiver->measured++;
	if (merit_of(s, figure) < s->limit)
		s->slow++, sender->slow++, receiver->slow++;
	if (!s->best || merit_against(s, figure, s->best) > 1)
		s->best = figure;
	if (!s->worst || merit_against(s, figure, s->worst) < 1) {
		s->worst = figure;
		s->worst_hop = hop;
	}
}

int link_stats_open(struct link_stats *s, const struct matrix *matrix, bool lower_is_better, double threshold,
		    struct error *err)
{
	float *medians = calloc(matrix->size, (1 + WAY_COUNT) * sizeof *medians);
	size_t count = 0;

	*s = (struct link_stats){ matrix, lower_is_better,
				  lower_is_better ? 1 / (1 + threshold) : 1 - threshold,
				  .records = calloc(matrix->size, sizeof *s->records) };
	if (!medians || !s->records) {
		free(medians);
		return fail_memory(err);
	}
	for (uint32_t host = 0; host < matrix->size; host++) {
		medians[count] = host_median(s, host, medians + matrix->size);
		count += medians[count] > 0;
	}
	s->median = median_of(medians, count, lower_is_better);
	free(medians);
	for (uint32_t from = 0; from < matrix->size; from++)
		for (uint32_t to = 0; to < matrix->size; to++)
			count_link(s, (struct hop){ from, to });
	return 0;
}

void link_stats_close(struct link_stats *s)
{
	free(s->records);
	s->records = NULL;
}
