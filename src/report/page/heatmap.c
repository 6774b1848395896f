/* SPDX-License-Identifier: BSD-2-Clause */
/* A cluster's heat map, and its slowest hosts. */
#include "report/cluster_notes.h"
#include "report/links.h"
#include "report/page/fabric.h"
#include "report/page/html.h"
#include "report/page/plot.h"
#include "report/page/squares.h"
#include "report/rows.h"

#include <math.h>
#include <stdlib.h>

/* A page has about so many squares in all, however many maps it has. */
enum { MOST_SQUARES = 100000, MOST_ACROSS = 128, SLOWEST = 14, MOST_RINGS = 100 };

/* A link's shade goes by how much worse than a healthy link it is, in thresholds. */
static const double shade_limits[] = { 0.25, 0.5, 1, 2 };
enum { SHADE_WORST = ARRAY_SIZE(shade_limits), SHADE_FAILED };

struct square {
	bool tried;
	bool inferred; /* it was not tried, as the pair was known to be cut */
	struct matrix_link worst;
};

struct heat_map {
	const struct page_item *item;
	const struct figure *figure;
	FILE *out;
	double median, standard, threshold_percent;
	size_t hosts, span, across; /* a square has the links between two runs of @span hosts */
	struct square *squares;
	size_t *order, *places; /* from a place on the map to one in the matrix, and back */
};

/* Higher is worse, and a failure is worst. */
static double badness(const struct heat_map *map, double value)
{
	if (isnan(value))
		return INFINITY;
	return map->figure->higher_is_better ? -value : value;
}

static double percent_worse(const struct heat_map *map, double value)
{
	return 100 * (badness(map, value) - badness(map, map->standard)) / map->standard;
}

static int shade_of(const struct heat_map *map, const struct square *square)
{
	int shade = 0;

	if (isnan(square->worst.value))
		return SHADE_FAILED;
	while (shade < SHADE_WORST &&
	       percent_worse(map, square->worst.value) > shade_limits[shade] * map->threshold_percent)
		shade++;
	return shade;
}

static const char *host_at(const struct heat_map *map, size_t place)
{
	return links_host(map->item->result, map->item->row, map->order[place]);
}

static const char *switch_at(const struct heat_map *map, size_t place)
{
	return text_at(links_end(map->item->result, map->item->row, map->order[place]), "switch");
}

static struct label place_name(const void *context, size_t place)
{
	const struct heat_map *map = context;
	struct label name = label_of("%.100s", host_at(map, place));

	if (*switch_at(map, place))
		label_add(&name, " (%.100s)", switch_at(map, place));
	return name;
}

static struct shown show_square(const struct heat_map *map, const struct square *square)
{
	if (square->inferred)
		return (struct shown){ "not tried: the pair is cut" };
	return isnan(square->worst.value) ? (struct shown){ "failed" }
					  : figure_show(map->figure, square->worst.value);
}

static struct drawn_square square_of(const void *context, size_t index)
{
	const struct heat_map *map = context;
	const struct square *square = &map->squares[index];

	if (!square->tried)
		return (struct drawn_square){ NO_SHADE };
	return (struct drawn_square){ shade_of(map, square), square->worst.from, square->worst.to,
				      show_square(map, square) };
}

/* Where only a few hosts could be named, their switches say more. */
static struct label axis_name(const void *context, size_t place)
{
	const struct heat_map *map = context;
	bool by_switch = map->across > MOST_NAMED_PLACES && *switch_at(map, place);

	return label_of("%.100s", by_switch ? switch_at(map, place) : host_at(map, place));
}

/* The place of the @nth end of a host or a pair at fault; the number of hosts if that is not on this map. */
static size_t place_of(const struct heat_map *map, const json_t *finding, size_t nth)
{
	const json_t *index = finding_is_of_many(finding) ? NULL : item_at(finding, "ends", nth);
	const json_t *ends = value_at(map->item->row, "matrix.ends");
	size_t place = 0;

	while (place < map->hosts && !json_equal(json_array_get(ends, map->order[place]), index))
		place++;
	return place;
}

/* The middle of its square, in percent; or NAN. */
static double middle_of(const struct heat_map *map, const json_t *finding, size_t nth)
{
	size_t place = place_of(map, finding, nth), square = place / map->span;

	return place < map->hosts ? 100 * ((double)square + 0.5) / (double)map->across : NAN;
}

/* A bad host is a line across the map, but a bad pair is a dot, like any link that was slow by chance. */
static bool write_rings(const struct heat_map *map)
{
	const json_t *findings = json_object_get(map->item->result, "findings");
	bool any = false;

	for (size_t i = 0; i < MIN(json_array_size(findings), MOST_RINGS); i++) {
		double places[] = { middle_of(map, json_array_get(findings, i), 0),
				    middle_of(map, json_array_get(findings, i), 1) };

		for (int way = 0; way < 2 && !isnan(places[0] + places[1]); way++, any = true)
			fprintf(map->out, "<ellipse cx=\"%.2f%%\" cy=\"%.2f%%\" rx=\"8\" ry=\"8\"/>",
				places[way], places[!way]);
	}
	return any;
}

static void write_legend(const struct heat_map *map, bool ringed)
{
	fputs("<ul class=\"legend\">", map->out);
	for (int shade = 0; shade < SHADE_WORST; shade++)
		fprintf(map->out, "<li><i class=\"h%d\"></i>up to %g%%%s</li>", shade,
			shade_limits[shade] * map->threshold_percent,
			shade ? "" : " worse than a healthy link");
	fprintf(map->out, "<li><i class=\"h%d\"></i>more</li><li><i class=\"h%d\"></i>failed</li>",
		SHADE_WORST, SHADE_FAILED);
	fputs("<li><i class=\"untried\"></i>not tried</li>", map->out);
	fputs(ringed ? "<li><i class=\"ring\"></i>a pair at fault</li></ul>" : "</ul>", map->out);
}

static void draw_map(const struct heat_map *map, const char *name)
{
	struct label caption = label_of("From each row to each column, of %zu hosts. The median is %s.",
					map->hosts, figure_show(map->figure, map->median).text);
	struct squares squares = { map->out, map->hosts, map->span,  map->across,
				   map,	     square_of,	 place_name, axis_name };

	if (*switch_at(map, map->hosts - 1))
		label_add(&caption, " The hosts are in the order of their switches.");
	if (map->span > 1)
		label_add(&caption, " A square has the worst link of %zu hosts to %zu others.", map->span,
			  map->span);
	if (number_at(map->item->row, "cleared"))
		label_add(&caption, " Links that were bad at first, and healthy when tested again: %.0f.",
			  number_at(map->item->row, "cleared"));
	html_figure(map->out, label_of("Links: %s", name).text, caption.text);
	squares_open(&squares);
	bool ringed = map->hosts > MOST_NAMED_PLACES && write_rings(map);

	squares_close(&squares);
	write_legend(map, ringed);
	fputs("</figure>\n", map->out);
}

static void draw_slowest(const struct page *page, const struct heat_map *map, const char *name)
{
	struct page alone = { page->out, .file_count = 1 };
	struct label title = label_of("Slowest hosts: %s", name);
	struct plot plot = { &alone,
			     title.text,
			     "Each host's median link, sending and receiving",
			     .y_title = map->figure->in_latency ? "Latency" : "Bandwidth",
			     .y_unit = map->figure->in_latency ? AXIS_NS : AXIS_GBPS,
			     .reference = map->standard > 0 ? map->standard : 0,
			     .reference_title = "healthy" };
	double *medians = links_medians(map->item->row);

	for (int n = 0; n < SLOWEST; n++) {
		size_t worst = 0;

		for (size_t i = 0; i < 2 * map->hosts; i++)
			if (!isnan(medians[i]) && (isnan(medians[worst]) ||
						   badness(map, medians[i]) > badness(map, medians[worst])))
				worst = i;
		if (isnan(medians[worst]))
			break;
		plot_add(&plot, 0,
			 label_of("%.100s %s", host_at(map, map->places[worst / 2]), links_direction(worst))
				 .text,
			 (struct mark){ .y = medians[worst],
					.alarming = percent_worse(map, medians[worst]) >
						    map->threshold_percent });
		medians[worst] = NAN;
	}
	free(medians);
	plot_bars(&plot);
}

static struct square *square_at(const struct heat_map *map, size_t from, size_t to)
{
	return &map->squares[from / map->span * map->across + to / map->span];
}

/* A link that was measured keeps its figure. Where a square has many, the cut pair is the worst of them. */
static void mark_cut(const struct heat_map *map, size_t from, size_t to)
{
	struct square *square = square_at(map, from, to);

	if (square->tried && (map->span == 1 || isnan(square->worst.value)))
		return;
	*square = (struct square){ .tried = true, .inferred = true, .worst = { from, to, NAN } };
}

/* A link that fails is not tried the other way, nor in later matrices. */
static void mark_cut_pairs(const struct heat_map *map)
{
	for_each_link(each, map->span == 1 ? map->item->row : NULL)
		if (isnan(each.link.value))
			mark_cut(map, map->places[each.link.to], map->places[each.link.from]);
	for_each_at(finding, map->item->result, "findings") {
		if (!text_is(finding, "kind", "unreachable"))
			continue;
		size_t one = place_of(map, finding, 0), other = place_of(map, finding, 1);

		if (one < map->hosts && other < map->hosts) {
			mark_cut(map, one, other);
			mark_cut(map, other, one);
		}
	}
}

static void draw_cluster(const struct page *page, const struct page_item *item, size_t most_across)
{
	struct heat_map map = { item, links_figure(item->row), page->out, .hosts = links_places(item->row) };
	struct label name = row_name(item->row, WITHOUT_TEST);

	map.median = figure_in(map.figure, item->row);
	map.standard = links_standard(item->row);
	map.threshold_percent = number_at(item->row, "threshold_percent") ?: 10;
	map.span = howmany(map.hosts, most_across);
	map.across = howmany(map.hosts, map.span);
	map.squares = new_array(map.across * map.across, struct square);
	map.order = places_by_switch(item->result, item->row);
	map.places = new_array(map.hosts, size_t);
	for (size_t i = 0; i < map.hosts; i++)
		map.places[map.order[i]] = i;
	for_each_link(each, item->row) {
		struct matrix_link link = { map.places[each.link.from], map.places[each.link.to],
					    each.link.value };
		struct square *square = square_at(&map, link.from, link.to);

		if (!square->tried || badness(&map, link.value) > badness(&map, square->worst.value))
			*square = (struct square){ .tried = true, .worst = link };
	}
	mark_cut_pairs(&map);
	if (page->file_count > 1)
		label_add(&name, " \u00b7 %s", page->file_names[item->file]);
	draw_map(&map, name.text);
	draw_slowest(page, &map, name.text);
	free(map.squares);
	free(map.order);
	free(map.places);
}

static bool has_map(const struct page_item *item)
{
	return links_figure(item->row) && links_places(item->row);
}

void page_clusters(const struct page *page)
{
	size_t maps = 0;

	for_each_item(item, page)
		maps += has_map(item);
	for_each_item(item, page)
		if (has_map(item))
			draw_cluster(page, item,
				     clamp((size_t)sqrt((double)MOST_SQUARES / (double)maps),
					   MOST_NAMED_PLACES, MOST_ACROSS));
}
