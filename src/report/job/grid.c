/* SPDX-License-Identifier: BSD-2-Clause */
/* The bytes between a merged job's ranks, in a grid that is small enough to draw. */
#include "report/job/grid.h"

struct traffic_grid *traffic_grid_new(const json_t *result)
{
	struct traffic_grid *grid = new_array(1, struct traffic_grid);
	const json_t *run = json_object_get(result, "trace");
	double last = 0;

	for_each_at(link, run, "traffic")
		last = MAX(last, MAX(json_number_value(json_array_get(link, 0)),
				     json_number_value(json_array_get(link, 1))));
	size_t ranks = (size_t)MIN(MAX(last + 1, number_at(run, "ranks")), INT32_MAX);

	grid->ranks = ranks;
	grid->ranks_in_bin = howmany(ranks, MOST_BINS);
	grid->side = howmany(ranks, grid->ranks_in_bin);
	for_each_at(link, run, "traffic") {
		size_t from = (size_t)json_integer_value(json_array_get(link, 0)) / grid->ranks_in_bin;
		size_t to = (size_t)json_integer_value(json_array_get(link, 1)) / grid->ranks_in_bin;
		double bytes = MAX(json_number_value(json_array_get(link, 3)), 0);

		if (!json_is_integer(json_array_get(link, 1)) || from >= grid->side || to >= grid->side) {
			grid->unplaced += bytes;
			continue;
		}
		grid->bytes[from][to] += bytes;
		grid->most = MAX(grid->most, grid->bytes[from][to]);
	}
	return grid;
}
