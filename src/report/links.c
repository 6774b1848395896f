/* SPDX-License-Identifier: BSD-2-Clause */
/* The links in a cluster's row. */
#include "report/links.h"

#include "result/packed_matrix.h"
#include "util/values.h"

#include <math.h>
#include <stdlib.h>

static const json_t *part_of(const json_t *row, const char *key)
{
	return json_object_get(json_object_get(row, "matrix"), key);
}

const struct figure *links_figure(const json_t *row)
{
	return part_of(row, "figure") ? figure_named(json_string_value(part_of(row, "figure"))) : NULL;
}

const json_t *links_end(const json_t *result, const json_t *row, size_t place)
{
	return item_at(result, "ends", json_integer_value(json_array_get(part_of(row, "ends"), place)));
}

struct link_cursor links_open(const json_t *row)
{
	const json_t *packed = part_of(row, "packed"), *lines = json_object_get(packed, "lines");

	return (struct link_cursor){ .values = part_of(row, "values"),
				     .links = part_of(row, "links"),
				     .failed = part_of(row, "failed"),
				     .levels = json_object_get(packed, "levels"),
				     .lines = lines,
				     .size = json_array_size(lines ?: part_of(row, "values")) };
}

static bool next_packed(struct link_cursor *c)
{
	for (; c->cell < c->size * c->size; c->cell++) {
		size_t from = c->cell / c->size, to = c->cell % c->size;
		unsigned code = packed_code(json_string_value(json_array_get(c->lines, from)), to);

		if (code == PACKED_UNTRIED)
			continue;
		c->link = (struct matrix_link){ from, to, NAN };
		if (code != PACKED_FAILED)
			c->link.value =
				json_number_value(json_array_get(c->levels, code - PACKED_FIRST_LEVEL));
		c->cell++;
		return true;
	}
	return false;
}

bool links_next(struct link_cursor *c)
{
	if (c->lines && next_packed(c))
		return true;
	for (; c->cell < c->size * c->size; c->cell++) {
		size_t from = c->cell / c->size, to = c->cell % c->size;
		const json_t *cell = json_array_get(json_array_get(c->values, from), to);

		if (json_is_number(cell)) {
			c->link = (struct matrix_link){ from, to, json_number_value(cell) };
			c->cell++;
			return true;
		}
	}
	const json_t *good = json_array_get(c->links, c->listed);
	const json_t *item = good ?: json_array_get(c->failed, c->listed - json_array_size(c->links));

	c->listed++;
	c->link = (struct matrix_link){ json_integer_value(json_array_get(item, 0)),
					json_integer_value(json_array_get(item, 1)),
					good ? json_number_value(json_array_get(item, 2)) : NAN };
	return item;
}

static int compare_links(const void *left, const void *right)
{
	const struct matrix_link *a = left, *b = right;

	if (a->from != b->from)
		return a->from < b->from ? -1 : 1;
	return (a->to > b->to) - (a->to < b->to);
}

struct matrix_link *links_find(const struct link_index *index, size_t from, size_t to)
{
	if (!index->links)
		return NULL;
	return bsearch(&(struct matrix_link){ from, to }, index->links, index->count, sizeof *index->links,
		       compare_links);
}

struct link_index links_index(const json_t *row)
{
	struct link_cursor all = links_open(row);
	size_t room = all.size * all.size + json_array_size(all.links) + json_array_size(all.failed);
	struct link_index index = { calloc(room + 1, sizeof *index.links) };

	if (!index.links)
		return index;
	while (links_next(&all))
		index.links[index.count++] = all.link;
	qsort(index.links, index.count, sizeof *index.links, compare_links);
	for_each_json(hop, links_starved(row)) {
		struct matrix_link *link = links_find(&index, json_integer_value(json_array_get(hop, 0)),
						      json_integer_value(json_array_get(hop, 1)));

		if (link)
			link->starved = true;
	}
	return index;
}

/* Sorts each figure into two runs of one array: its sender's and its receiver's. */
double *links_medians(const json_t *row)
{
	size_t runs = 2 * links_places(row), *starts = new_array(runs, size_t);

	for_each_link(each, row) {
		starts[2 * each.link.from] += !isnan(each.link.value);
		starts[2 * each.link.to + 1] += !isnan(each.link.value);
	}
	for (size_t run = 1; run <= runs; run++)
		starts[run] += starts[run - 1];
	double *values = new_array(starts[runs], double);
	double *medians = new_array(runs, double);

	for_each_link(each, row)
		if (!isnan(each.link.value))
			values[--starts[2 * each.link.from]] = values[--starts[2 * each.link.to + 1]] =
				each.link.value;
	for (size_t run = 0; run < runs; run++)
		medians[run] = median_of_values(values + starts[run], starts[run + 1] - starts[run]);
	free(values);
	free(starts);
	return medians;
}
