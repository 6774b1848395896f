/* SPDX-License-Identifier: BSD-2-Clause */
/* Draws a heat map, from each row to each column. */
#include "report/page/squares.h"

#include "report/page/html.h"

#include <ctype.h>
#include <stdlib.h>

enum { AXIS_NAMES = 8, NAME_BYTES = 15 };

static struct html_text html_name(const struct squares *map, size_t place)
{
	return html(map->name(map->context, place).text);
}

static void write_each(const struct squares *map, const struct drawn_square *squares)
{
	for (size_t i = 0; i < map->across * map->across; i++) {
		const struct drawn_square *square = &squares[i];

		if (square->shade == NO_SHADE)
			continue;
		fprintf(map->out,
			"<rect class=\"h%d\" x=\"%zu.04\" y=\"%zu.04\" width=\".92\" height=\".92\" "
			"rx=\".08\"><title>%s to %s\n%s</title></rect>\n",
			square->shade, i % map->across, i / map->across, html_name(map, square->from).text,
			html_name(map, square->to).text, square->figure.text);
	}
}

/* One path for each shade, made of the runs along each line. */
static void write_runs(const struct squares *map, const struct drawn_square *squares)
{
	for (int shade = 0; shade < SHADES; shade++) {
		fprintf(map->out, "<path class=\"h%d\" d=\"", shade);
		for (size_t i = 0, run = 0; i < map->across * map->across; i++) {
			bool inside = squares[i].shade == shade;
			size_t x = i % map->across + inside;

			run += inside;
			if (run && (!inside || x == map->across)) {
				fprintf(map->out, "M%zu %zuh%zuv1h-%zuz", x - run, i / map->across, run, run);
				run = 0;
			}
		}
		fputs("\"/>\n", map->out);
	}
}

/* For page.js: each square's two places within the square, and its figure. */
static void write_hover_data(const struct squares *map, const struct drawn_square *squares)
{
	fprintf(map->out, " data-span=\"%zu\" data-hosts=\"", map->span);
	for (size_t i = 0; i < map->places; i++)
		fprintf(map->out, "%s\n", html_name(map, i).text);
	fputs("\" data-links=\"", map->out);
	for (size_t i = 0; i < map->across * map->across; i++) {
		if (squares[i].shade != NO_SHADE)
			fprintf(map->out, "%zu,%zu,%s", squares[i].from % map->span,
				squares[i].to % map->span, squares[i].figure.text);
		fputc(';', map->out);
	}
	fputc('"', map->out);
}

/* A long name keeps its end, where a cluster's hosts differ. */
static void write_axis_names(const struct squares *map)
{
	size_t stride = map->across > MOST_NAMED_PLACES ? howmany(map->across, AXIS_NAMES) : 1;

	for (size_t i = 0; i < map->across; i += stride) {
		struct label whole = map->axis_name(map->context, i * map->span);
		const char *name = whole.text;
		size_t length = strcspn(name, isdigit((unsigned char)*name) ? "" : ".");
		int cut = length > NAME_BYTES ? (int)(length - NAME_BYTES + 1) : 0;
		double place = 100 * ((double)i + 0.5) / (double)map->across;
		const char *minor =
			i / stride % 2 && map->across / stride > MOST_NAMED_PLACES / 2 ? " minor" : "";
		struct html_text shown =
			html(label_of("%s%.*s", cut ? "\u2026" : "", (int)length - cut, name + cut).text);

		fprintf(map->out,
			"<svg y=\"%.2f%%\"><text class=\"tick y%s\" x=\"-6\" y=\"4\">%s</text></svg>\n",
			place, minor, shown.text);
		fprintf(map->out,
			"<svg x=\"%.2f%%\"><text class=\"tick%s\" transform=\"rotate(-90)\" x=\"6\" "
			"y=\"4\">%s</text></svg>\n",
			place, minor, shown.text);
	}
}

void squares_open(const struct squares *map)
{
	struct drawn_square *squares = new_array(map->across * map->across, struct drawn_square);
	bool large = map->places > MOST_NAMED_PLACES;
	size_t longest = 0;

	for (size_t i = 0; i < map->across * map->across; i++)
		squares[i] = map->square(map->context, i);
	for (size_t i = 0; i < map->places; i++)
		longest = MAX(longest, strnlen(map->axis_name(map->context, i).text, NAME_BYTES));
	fprintf(map->out,
		"<div class=\"frame map\" style=\"--across:%zu;--names:%zupx\">"
		"<svg class=\"plot\" role=\"img\" aria-label=\"Heat map\"",
		map->across, 7 * longest + 8);
	if (large)
		write_hover_data(map, squares);
	fprintf(map->out, "><svg viewBox=\"0 0 %zu %zu\">\n", map->across, map->across);
	(large ? write_runs : write_each)(map, squares);
	fputs("</svg>", map->out);
	write_axis_names(map);
	free(squares);
}

void squares_close(const struct squares *map)
{
	fputs("</svg></div>\n", map->out);
}
