/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares host by host, since one slow host leaves a median as it was. */
#include "report/compare/parts.h"
#include "report/links.h"
#include "report/rows.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_LINKS = 6, MOST_FREEDOM = 200 };

/* The links of one run share whatever disturbed it, so they count as no more than so many repeats. */
#define MOST_INDEPENDENT 6.0

/* How a link's figure differs between two single runs of a cluster. */
struct scatter {
	double deviation; /* of the logarithm of its ratio */
	size_t links;
};

/* A new array with the place in @new of each host of @old, or SIZE_MAX. */
static size_t *match_places(const struct comparer *c, const json_t *old, const json_t *new)
{
	size_t *places = new_array(links_places(old), size_t);
	json_auto_t *by_name = json_object();

	for (size_t i = 0; i < links_places(new); i++)
		json_object_set_new(by_name, links_host(c->results[NEW], new, i),
				    json_integer((json_int_t)i));
	for (size_t i = 0; i < links_places(old); i++) {
		const json_t *place = json_object_get(by_name, links_host(c->results[OLD], old, i));

		places[i] = place ? (size_t)json_integer_value(place) : SIZE_MAX;
	}
	return places;
}

/* Each link is set against itself, so that a longer path is not taken for noise. */
static struct scatter measure_scatter(const struct comparer *c, const json_t *old, const json_t *new)
{
	struct link_index news = links_index(new);
	size_t *places = match_places(c, old, new);
	double *ratios = new_array(news.count, double);
	struct scatter scatter = { 0 };

	memory_or_exit(news.links);
	for_each_link(each, old) {
		const struct matrix_link *same =
			links_find(&news, places[each.link.from], places[each.link.to]);

		if (same && same->value > 0 && each.link.value > 0 && scatter.links < news.count)
			ratios[scatter.links++] = log(same->value) - log(each.link.value);
	}
	scatter.deviation = robust_deviation(ratios, scatter.links);
	free(ratios);
	free(places);
	free(news.links);
	return scatter;
}

/* Gives @change, which is of the median of @links, the noise that they have. */
static void apply_scatter(struct change *change, const struct scatter *scatter, double links)
{
	if (scatter->links < FEWEST_LINKS)
		return;
	change->difference.error = scatter->deviation * sqrt(M_PI_2 / fmin(fmax(links, 1), MOST_INDEPENDENT));
	change->difference.freedom = MIN(scatter->links - 1, MOST_FREEDOM);
}

/* A new array, in the order of links_medians(), of how many more of those links were starved than not. */
static long *count_starved(const json_t *row)
{
	long *excess = new_array(2 * links_places(row), long);

	for_each_json(hop, links_starved(row)) {
		excess[2 * json_integer_value(json_array_get(hop, 0))] += 2;
		excess[2 * json_integer_value(json_array_get(hop, 1)) + 1] += 2;
	}
	for_each_link(each, row) {
		excess[2 * each.link.from]--;
		excess[2 * each.link.to + 1]--;
	}
	return excess;
}

/* Adds a row to @hosts for each host and direction of a matrix, with its median link as the figure. */
static void split_matrix(const struct comparer *c, json_t *hosts, int side, const json_t *row)
{
	const struct figure *measured = links_figure(row);
	long *starved = count_starved(row);
	double *medians = links_medians(row);

	for (size_t i = 0; i < 2 * links_places(row); i++) {
		if (isnan(medians[i]))
			continue;
		json_t *part = json_pack("{sf}", measured->key, medians[i]);

		if (measured->in_latency)
			part = json_pack("{so}", "latency_ns", part);
		json_object_set_new(part, "starved", json_boolean(starved[i] >= 0));
		append_at(hosts,
			  label_of("%.140s %s", links_host(c->results[side], row, i / 2), links_direction(i))
				  .text,
			  part);
	}
	free(medians);
	free(starved);
}

/* A new object with the rows of each host. The rows of a folder have their "path". */
static json_t *split(const struct comparer *c, const json_t *pair, int side, const struct figure *figure)
{
	json_t *hosts = json_object();

	for_each_json(row, json_array_get(pair, side)) {
		if (!row_is_whole(row))
			continue;
		if (links_figure(row) == figure)
			split_matrix(c, hosts, side, row);
		else if (*text_at(row, "path"))
			append_at(hosts, text_at(row, "path"), json_incref(row));
	}
	return hosts;
}

/* Folders whose runs took any free hosts are only repeats. */
static bool are_the_same_hosts(json_t *olds, const json_t *news)
{
	size_t shared = 0;

	for_each_member(name, rows, olds)
		shared += json_object_get(news, name) != NULL;
	return json_object_size(olds) > 1 && shared &&
	       2 * shared >= MIN(json_object_size(olds), json_object_size(news));
}

static void compare_each(struct comparer *c, json_t *olds, const json_t *news, const struct change *whole,
			 const struct scatter *scatter)
{
	for_each_member(name, rows, olds) {
		struct change change = { whole->row, whole->figure, .may_drift = whole->may_drift,
					 .doubt_percent = whole->doubt_percent ? INFINITY : 0 };

		TEXT_COPY(change.host, name);
		/* One run cannot show that a tail grew. */
		if (whole->figure->is_tail && count_at(news, name) < 2)
			continue;
		if (!change_measure(c, &change, rows, json_object_get(news, name)))
			continue;
		/* NEW's own verdict has set each host against its median, which is compared too. */
		if (links_figure(whole->row))
			change.starved[OLD] = false;
		apply_scatter(&change, scatter,
			      2.0 * (double)scatter->links / (double)json_object_size(olds));
		change_add(c, &change);
	}
}

static bool is_mostly_starved(const json_t *rows)
{
	size_t links = 0, starved = 0;

	for_each_json(row, rows) {
		starved += json_array_size(links_starved(row));
		for_each_link(each, starved ? row : NULL)
			links++;
	}
	return starved && 2 * starved >= links;
}

void hosts_compare(struct comparer *c, const json_t *pair, struct change *whole)
{
	const json_t *old = json_array_get(pair, OLD), *new = json_array_get(pair, NEW);
	bool is_cluster = links_figure(whole->row) == whole->figure;
	struct scatter scatter = { 0 };
	json_auto_t *olds = split(c, pair, OLD, whole->figure), *news = split(c, pair, NEW, whole->figure);

	if (is_cluster && json_array_size(old) == 1 && json_array_size(new) == 1)
		scatter = measure_scatter(c, whole->row, json_array_get(new, 0));
	apply_scatter(whole, &scatter, (double)scatter.links);
	/* A link's latency is taken in 50 ms. The cluster's own verdict has tested its outliers again. */
	if (is_cluster && whole->figure->in_latency)
		whole->doubt_percent = number_at(whole->row, "threshold_percent");
	whole->may_drift = scatter.links && whole->figure->in_latency;
	whole->starved[OLD] |= is_mostly_starved(old);
	whole->starved[NEW] |= is_mostly_starved(new);
	if (is_cluster || are_the_same_hosts(olds, news))
		compare_each(c, olds, news, whole, &scatter);
}
