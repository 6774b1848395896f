/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares host by host, since one slow host leaves a median as it was. */
#include "report/comparer.h"
#include "report/links.h"
#include "report/outcome.h"
#include "report/rerun.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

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

static const char *host_at(const json_t *result, const json_t *row, size_t place)
{
	return text_at(links_end(result, row, place), "host");
}

static int compare_links(const void *left, const void *right)
{
	const struct link *a = left, *b = right;

	if (a->from != b->from)
		return a->from < b->from ? -1 : 1;
	return (a->to > b->to) - (a->to < b->to);
}

/* A new array with the place in @old of each host of @new, or SIZE_MAX. */
static size_t *match_places(const struct comparer *c, const json_t *old, const json_t *new)
{
	size_t *places = calloc(links_places(new) + 1, sizeof *places);
	json_t *by_name = json_object();

	for (size_t i = 0; i < links_places(old); i++)
		json_object_set_new(by_name, host_at(c->results[OLD], old, i), json_integer((json_int_t)i));
	for (size_t i = 0; places && i < links_places(new); i++) {
		const json_t *place = json_object_get(by_name, host_at(c->results[NEW], new, i));

		places[i] = place ? (size_t)json_integer_value(place) : SIZE_MAX;
	}
	json_decref(by_name);
	return places;
}

/* Each link is set against itself, so that a longer path is not taken for noise. */
static struct scatter measure_scatter(struct comparer *c, const json_t *old, const json_t *new)
{
	size_t *places = match_places(c, old, new), count = 0, room = 1;
	struct scatter scatter = { 0 };

	for_each_link(each, new)
		room++;
	struct link *links = calloc(room, sizeof *links);
	double *ratios = calloc(room, sizeof *ratios);

	if (places && links && ratios) {
		for_each_link(each, new)
			if (each.link.value > 0)
				links[count++] = (struct link){ places[each.link.from], places[each.link.to],
								each.link.value };
		qsort(links, count, sizeof *links, compare_links);
		for_each_link(each, old) {
			const struct link *same =
				bsearch(&each.link, links, count, sizeof *links, compare_links);

			if (same && each.link.value > 0 && scatter.links < room)
				ratios[scatter.links++] = log(same->value) - log(each.link.value);
		}
		scatter.deviation = robust_deviation(ratios, scatter.links);
	} else {
		c->out_of_memory = true;
	}
	free(ratios);
	free(links);
	free(places);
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

static void append_to(json_t *groups, const char *key, json_t *row)
{
	if (!json_object_get(groups, key))
		json_object_set_new_nocheck(groups, key, json_array());
	json_array_append_new(json_object_get(groups, key), row);
}

/* A new array that says, in the order of links_medians(), whether half of those links or more were starved.
 */
static bool *find_starved(const json_t *row)
{
	size_t count = 2 * links_places(row), i;
	long *balance = calloc(count + 1, sizeof *balance);
	bool *starved = balance ? calloc(count + 1, sizeof *starved) : NULL;
	json_t *hop;

	if (!starved) {
		free(balance);
		return NULL;
	}
	json_array_foreach(links_starved(row), i, hop) {
		balance[2 * json_integer_value(json_array_get(hop, 0))] += 2;
		balance[2 * json_integer_value(json_array_get(hop, 1)) + 1] += 2;
	}
	for_each_link(each, row) {
		balance[2 * each.link.from]--;
		balance[2 * each.link.to + 1]--;
	}
	for (i = 0; i < count; i++)
		starved[i] = balance[i] >= 0;
	free(balance);
	return starved;
}

/* Adds a row to @hosts for each host and direction of a matrix, with its median link as the figure. */
static void split_matrix(struct comparer *c, json_t *hosts, int side, const json_t *row)
{
	const struct figure *measured = links_figure(row);
	bool *starved = find_starved(row);
	double *medians = starved ? links_medians(row) : NULL;
	size_t count = 2 * links_places(row);

	c->out_of_memory |= !medians;
	for (size_t i = 0; medians && i < count; i++) {
		char name[160];

		if (isnan(medians[i]))
			continue;
		json_t *part = json_pack("{sf}", measured->key, medians[i]);

		if (measured->in_latency)
			part = json_pack("{so}", "latency_ns", part);
		json_object_set_new(part, "starved", json_boolean(starved[i]));
		snprintf(name, sizeof name, "%.140s %s", host_at(c->results[side], row, i / 2),
			 i % 2 ? "receiving" : "sending");
		append_to(hosts, name, part);
	}
	free(medians);
	free(starved);
}

/* A new object with the rows of each host. The rows of a folder have their "path". */
static json_t *split(struct comparer *c, const json_t *pair, int side, const struct figure *figure)
{
	json_t *hosts = json_object(), *row;
	size_t i;

	json_array_foreach(json_array_get(pair, side), i, row) {
		if (!row_is_whole(row))
			continue;
		if (links_figure(row) == figure)
			split_matrix(c, hosts, side, row);
		else if (*text_at(row, "path"))
			append_to(hosts, text_at(row, "path"), json_incref(row));
	}
	return hosts;
}

/* Folders whose runs took any free hosts are only repeats. */
static bool are_the_same_hosts(json_t *olds, const json_t *news)
{
	size_t shared = 0;
	const char *name;
	json_t *rows;

	json_object_foreach(olds, name, rows)
		shared += json_object_get(news, name) != NULL;
	return json_object_size(olds) > 1 && shared && 2 * shared >= json_object_size(olds);
}

static void compare_each(struct comparer *c, json_t *olds, const json_t *news, const struct change *whole,
			 const struct scatter *scatter)
{
	const char *name;
	json_t *rows;

	json_object_foreach(olds, name, rows) {
		struct change change = { whole->row, whole->figure,
					 .doubt_percent = whole->doubt_percent ? INFINITY : 0 };

		TEXT_COPY(change.host, name);
		if (!change_take_rows(c, &change, OLD, rows))
			continue;
		if (!change_take_rows(c, &change, NEW, json_object_get(news, name))) {
			not_judged_add(c->document, "absent",
				       rerun_advice(c->results[OLD], whole->row, 0).text,
				       "%s, %s is not in %.300s", row_name(whole->row, NAME_WHOLE).text,
				       change.host, source_name(c->sources, NEW));
			continue;
		}
		/* NEW's own verdict has set each host against its median, which is compared too. */
		if (links_figure(whole->row))
			change.starved[OLD] = false;
		change.difference = difference_between(&change.sides[OLD], &change.sides[NEW]);
		apply_scatter(&change, scatter,
			      2.0 * (double)scatter->links / (double)json_object_size(olds));
		change_add(c, &change);
	}
}

static bool is_mostly_starved(const json_t *rows)
{
	size_t links = 0, starved = 0, i;
	json_t *row;

	json_array_foreach(rows, i, row) {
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

	if (whole->figure->is_tail)
		return;
	json_t *olds = split(c, pair, OLD, whole->figure), *news = split(c, pair, NEW, whole->figure);

	if (is_cluster && json_array_size(old) == 1 && json_array_size(new) == 1)
		scatter = measure_scatter(c, whole->row, json_array_get(new, 0));
	apply_scatter(whole, &scatter, (double)scatter.links);
	/* A link's latency is taken in 50 ms. The cluster's own verdict has tested its outliers again. */
	if (is_cluster && whole->figure->in_latency)
		whole->doubt_percent = number_at(whole->row, "threshold_percent");
	whole->starved[OLD] |= is_mostly_starved(old);
	whole->starved[NEW] |= is_mostly_starved(new);
	if (is_cluster || are_the_same_hosts(olds, news))
		compare_each(c, olds, news, whole, &scatter);
	json_decref(olds);
	json_decref(news);
}
