/* SPDX-License-Identifier: BSD-2-Clause */
/* The heat map of the traffic between a traced job's ranks. */
#include "report/job/grid.h"
#include "report/job/sums.h"
#include "report/page/html.h"
#include "report/page/parts.h"
#include "report/page/squares.h"

#include <math.h>
#include <stdlib.h>

enum { HEAVIEST = 4, SHADE_FACTOR = 4 };

static double shade_limit(const struct traffic_grid *grid, int shade)
{
	return grid->most / pow(SHADE_FACTOR, HEAVIEST - shade);
}

static struct drawn_square square_of(const void *context, size_t index)
{
	const struct traffic_grid *grid = context;
	struct drawn_square square = { 0, index / grid->side, index % grid->side };
	double bytes = grid->bytes[square.from][square.to];

	if (!bytes)
		return (struct drawn_square){ NO_SHADE };
	while (square.shade < HEAVIEST && bytes > shade_limit(grid, square.shade))
		square.shade++;
	square.figure = show_amount(bytes);
	return square;
}

static struct label bin_name(const void *context, size_t bin)
{
	const struct traffic_grid *grid = context;
	size_t first = bin * grid->ranks_in_bin, last = MIN(first + grid->ranks_in_bin, grid->ranks) - 1;

	return first == last ? label_of("rank %zu", first) : label_of("ranks %zu-%zu", first, last);
}

static void draw_traffic(const struct page *page, size_t file, const struct traffic_grid *grid)
{
	struct squares squares = {
		page->out, grid->side, 1, grid->side, grid, square_of, bin_name, bin_name
	};
	struct label title = { "Traffic between ranks" };
	struct label caption = { "Bytes posted, from each row to each column." };

	if (page->file_count > 1)
		label_add(&title, " \u00b7 %s", page->file_names[file]);
	if (grid->unplaced)
		label_add(&caption, " %s went to peers whose rank is not known.",
			  show_amount(grid->unplaced).text);
	html_figure(page->out, title.text, caption.text);
	squares_open(&squares);
	squares_close(&squares);
	fputs("<ul class=\"legend\">", page->out);
	for (int shade = 0; shade <= HEAVIEST; shade++)
		fprintf(page->out, "<li><i class=\"h%d\"></i>up to %s</li>", shade,
			show_amount(shade_limit(grid, shade)).text);
	fputs("<li><i class=\"untried\"></i>none</li></ul></figure>\n", page->out);
}

void page_traffic(const struct page *page)
{
	for_each_json(result, page->results) {
		struct traffic_grid *grid = traffic_grid_new(result);

		if (grid->most)
			draw_traffic(page, index_of(result), grid);
		free(grid);
	}
}
