/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a result's matrices and retests into scored links. */
#include "fabric/matrices.h"

#include "result/result.h"
#include "util/fatal.h"
#include "util/json.h"

#include <float.h>
#include <string.h>

#define NEAR_STANDARD 0.85F
enum { SAMPLE_SIZE = 1 << 16, DEFAULT_PERCENT = 20, DEFAULT_LATENCY_PERCENT = 100 };

static const json_t *matrix_part(const json_t *row, const char *key)
{
	return json_object_get(json_object_get(row, "matrix"), key);
}

static const char *test_of(const json_t *row)
{
	return text_at(row, json_object_get(row, "matrix") ? "step" : "test");
}

bool row_has_pairs(const json_t *row)
{
	return json_array_size(matrix_part(row, "ends")) &&
	       !json_object_get(json_object_get(row, "params"), "fan");
}

bool rows_test_alike(const json_t *one, const json_t *other)
{
	return strcmp(test_of(one), test_of(other)) == 0 &&
	       strcmp(text_at(one, "op"), text_at(other, "op")) == 0 &&
	       number_at(one, "size_bytes") == number_at(other, "size_bytes");
}

static uint32_t distance_of(const struct test_matrices *m, struct end_pair pair)
{
	const struct fabric *f = m->fabric;
	uint32_t from = f->groups[f->ends[pair.from].group].leaf, to = f->groups[f->ends[pair.to].group].leaf;

	if (!m->latency)
		return 0;
	if (from == NO_INDEX || to == NO_INDEX)
		return MOST_DISTANCES - 1;
	return MIN(switch_distance(f->topology, from, to), MOST_DISTANCES - 1);
}

static int compare_figures(const void *left, const void *right)
{
	float a = *(const float *)left, b = *(const float *)right;

	return (a > b) - (a < b);
}

/* An even sample of a matrix's figures at one distance, sorted. */
struct figure_sample {
	float figures[SAMPLE_SIZE];
	size_t count, seen;
};

static void sample_add(struct figure_sample *sample, float figure)
{
	size_t slot = sample->count < SAMPLE_SIZE ? sample->count++
						  : pair_hash(0, (uint32_t)sample->seen) % sample->seen;

	sample->seen++;
	if (slot < SAMPLE_SIZE)
		sample->figures[slot] = figure;
}

/* The median of the figures from @least up. */
static float median_above(const struct figure_sample *sample, float least)
{
	size_t first = 0;

	while (first + 1 < sample->count && sample->figures[first] < least)
		first++;
	return sample->figures[(first + sample->count) / 2];
}

/* Most links may be slow, but most hosts have a good one. The standard is the middle of those like it. */
static void find_standards(const struct test_matrices *m, struct rail_matrix *rail)
{
	struct figure_sample *samples = new_array(MOST_DISTANCES, struct figure_sample);
	uint32_t size = rail->matrix.size;
	float *bests = new_array(size, float);

	for (uint32_t from = 0; from < size; from++) {
		for (uint32_t to = 0; to < size; to++) {
			float cell = *matrix_cell(&rail->matrix, from, to);

			if (cell <= 0)
				continue;
			sample_add(&samples[distance_of(
					   m, (struct end_pair){ rail->ends[from], rail->ends[to] })],
				   cell);
			bests[from] = MAX(bests[from], cell);
		}
	}
	qsort(bests, size, sizeof *bests, compare_figures);
	for (int distance = 0; distance < MOST_DISTANCES; distance++) {
		struct figure_sample *sample = &samples[distance];
		float standard = m->latency ? 0 : bests[size * 3 / 4];

		qsort(sample->figures, sample->count, sizeof *sample->figures, compare_figures);
		standard = median_above(sample, NEAR_STANDARD * standard);
		rail->standards[distance] =
			m->latency ? standard : median_above(sample, NEAR_STANDARD * standard);
	}
	free(samples);
	free(bests);
}

/* Whether all of its links that work are within one leaf: it has no other, or the others are dead. */
static bool is_on_one_leaf(const struct fabric *f, const struct rail_matrix *rail)
{
	uint32_t group = NO_INDEX;

	for (uint32_t from = 0; from < rail->size; from++) {
		for (uint32_t to = 0; to < rail->size; to++) {
			if (*matrix_cell(&rail->matrix, from, to) <= 0)
				continue;
			if (group == NO_INDEX)
				group = f->ends[rail->ends[from]].group;
			if (f->ends[rail->ends[from]].group != group ||
			    f->ends[rail->ends[to]].group != group)
				return false;
		}
	}
	return !f->topology->logical && group != NO_INDEX && f->groups[group].leaf != NO_INDEX;
}

/* A rail that is one switch has no link that avoids it, so it is held to the best rail of its line rate. */
static void share_standards(struct test_matrices *m, const json_t *ends)
{
	const struct rail_matrix *last = m->rails + m->fabric->rail_count;

	for (struct rail_matrix *rail = m->rails; rail < last && !m->latency; rail++) {
		if (!rail->row || !is_on_one_leaf(m->fabric, rail))
			continue;
		for (const struct rail_matrix *other = m->rails; other < last; other++)
			if (other->row && number_at(json_array_get(ends, other->ends[0]), "line_gbps") ==
						  number_at(json_array_get(ends, rail->ends[0]), "line_gbps"))
				rail->standards[0] = MAX(rail->standards[0], other->standards[0]);
	}
}

float test_matrices_score(const struct test_matrices *m, struct end_pair pair, float cell)
{
	float standard = m->rails[m->fabric->ends[pair.from].rail].standards[distance_of(m, pair)];

	if (cell == CELL_FAILED)
		return 0;
	if (!standard)
		return 1;
	return m->latency ? standard / cell : cell / standard;
}

void test_matrices_record(struct test_matrices *m, struct end_pair pair, float cell)
{
	json_t *matrix = json_object_get(m->rails[m->fabric->ends[pair.from].rail].row, "matrix");

	if (!json_object_get(matrix, "deciding"))
		json_object_set_new(matrix, "deciding", json_array());
	json_array_append_new(json_object_get(matrix, "deciding"),
			      json_pack("[iio]", m->places[pair.from], m->places[pair.to],
					cell == CELL_FAILED ? json_null() : figure(cell)));
}

static void keep_best(const struct test_matrices *m, struct matrix *alone, double from, double to, float cell)
{
	if (from < 0 || from >= alone->size || to < 0 || to >= alone->size || cell == CELL_UNTRIED)
		return;
	float *best = matrix_cell(alone, (uint32_t)from, (uint32_t)to);

	if (*best <= 0 || (cell > 0 && (cell < *best) == m->latency))
		*best = cell;
}

static void keep_listed(const struct test_matrices *m, struct matrix *alone, const json_t *links)
{
	const json_t *link;
	size_t i;

	json_array_foreach(links, i, link) {
		double value = json_number_value(json_array_get(link, 2));

		keep_best(m, alone, json_number_value(json_array_get(link, 0)),
			  json_number_value(json_array_get(link, 1)),
			  value > 0 ? (float)MIN(value, FLT_MAX) : CELL_FAILED);
	}
}

static float cell_of_retest(const struct test_matrices *m, const json_t *row)
{
	if (row_has_status(row, "failed"))
		return CELL_FAILED;
	if (!row_has_status(row, "ok"))
		return CELL_UNTRIED;
	return (float)(m->latency ? number_at(json_object_get(row, "latency_ns"), "p50")
				  : number_at(row, "gbps"));
}

static bool is_bad(const struct test_matrices *m, const struct rail_matrix *rail, size_t from, size_t to,
		   float cell)
{
	return test_matrices_score(m, (struct end_pair){ rail->ends[from], rail->ends[to] }, cell) <
	       m->evidence.limit;
}

/* A starved run can clear a link, and never counts against it. */
static void read_retests(const struct test_matrices *m, const json_t *result, uint32_t nth,
			 struct matrix *alone)
{
	const struct rail_matrix *rail = &m->rails[nth];
	json_auto_t *places = json_object();
	const json_t *item;
	size_t i;

	for (uint32_t place = 0; place < alone->size; place++)
		json_object_set_new(
			places,
			text_at(json_array_get(json_object_get(result, "ends"), rail->ends[place]), "host"),
			json_integer(place));
	json_array_foreach(json_object_get(result, "results"), i, item) {
		const json_t *params = json_object_get(item, "params");
		const json_t *from = json_object_get(places, text_at(params, "from"));
		const json_t *to = json_object_get(places, text_at(params, "to"));
		float cell = cell_of_retest(m, item);

		if (!from || !to || flag_at(params, "heavy") || integer_at(params, "rail") != nth ||
		    !rows_test_alike(item, rail->row))
			continue;
		if (!flag_at(item, "starved") ||
		    !is_bad(m, rail, json_integer_value(from), json_integer_value(to), cell))
			keep_best(m, alone, json_number_value(from), json_number_value(to), cell);
	}
	keep_listed(m, alone, matrix_part(rail->row, "retested"));
	keep_listed(m, alone, matrix_part(rail->row, "deciding"));
}

static void forget_starved(const struct test_matrices *m, struct rail_matrix *rail)
{
	const json_t *item;
	size_t i;

	json_array_foreach(matrix_part(rail->row, "starved"), i, item) {
		size_t from = json_integer_value(json_array_get(item, 0)),
		       to = json_integer_value(json_array_get(item, 1));

		if (MAX(from, to) < rail->matrix.size &&
		    is_bad(m, rail, from, to, *matrix_cell(&rail->matrix, from, to)))
			*matrix_cell(&rail->matrix, from, to) = CELL_UNTRIED;
	}
}

static void add_link(struct test_matrices *m, const struct measured_link *link)
{
	struct evidence *e = &m->evidence;

	if (!(e->count & (e->count - 1)))
		e->links = memory_or_exit(reallocarray(e->links, 2 * MAX(e->count, 1), sizeof *e->links));
	e->links[e->count++] = *link;
}

static void add_links(struct test_matrices *m, const struct rail_matrix *rail, const struct matrix *alone)
{
	bool round_trip = m->latency || flag_at(json_object_get(rail->row, "params"), "bidir");

	for (uint32_t from = 0; from < alone->size; from++) {
		for (uint32_t to = 0; to < alone->size; to++) {
			struct end_pair pair = { rail->ends[from], rail->ends[to] };
			float first = *matrix_cell(&rail->matrix, from, to),
			      again = *matrix_cell(alone, from, to);

			if (pair.from == pair.to || (first == CELL_UNTRIED && again == CELL_UNTRIED))
				continue;
			float score = test_matrices_score(m, pair, again ?: first);

			m->evidence.crowded |= first > 0 && score >= m->evidence.limit && again > 0 &&
					       is_bad(m, rail, from, to, first);
			add_link(m, &(struct measured_link){ pair.from, pair.to, score, again != CELL_UNTRIED,
							     round_trip });
		}
	}
}

static int read_matrix(struct test_matrices *m, json_t *row, struct error *err)
{
	const json_t *ends = matrix_part(row, "ends");
	const struct fabric *f = m->fabric;
	uint32_t nth = f->ends[json_integer_value(json_array_get(ends, 0))].rail;
	struct rail_matrix *rail = &m->rails[nth];

	if (rail->row)
		return fail(err, "usage", NULL, "the result has two matrices of one test on rail %u", nth);
	rail->row = row;
	rail->size = (uint32_t)json_array_size(ends);
	rail->ends = new_array(json_array_size(ends), uint32_t);
	for (uint32_t place = 0; place < json_array_size(ends); place++) {
		uint32_t end = (uint32_t)json_integer_value(json_array_get(ends, place));

		if (f->ends[end].rail != nth)
			return fail(err, "usage", NULL, "a matrix of the result has ends of several rails");
		rail->ends[place] = end;
		m->places[end] = place;
	}
	if (matrix_from_json(&rail->matrix, json_object_get(row, "matrix"), err))
		return -1;
	find_standards(m, rail);
	/* The run has its own from links alone, if all of the matrix's shared something. */
	if (!m->latency)
		rail->standards[0] = (float)MIN(number_at(row, "standard"), FLT_MAX) ?: rail->standards[0];
	m->evidence.crowded |= number_at(row, "cleared") > 0 || json_object_get(row, "oversubscription");
	return 0;
}

static float limit_of(const json_t *row, bool latency)
{
	double percent = number_at(row, "threshold_percent");

	if (latency)
		return (float)(100 / (100 + (percent ?: DEFAULT_LATENCY_PERCENT)));
	return (float)MAX(1 - (percent ?: DEFAULT_PERCENT) / 100, 0.001);
}

int test_matrices_open(struct test_matrices *m, json_t *result, const struct fabric *f, const json_t *like,
		       struct error *err)
{
	bool latency = strcmp(test_of(like), "lat") == 0;
	json_t *row;
	size_t i;

	*m = (struct test_matrices){ f, latency, .places = new_array(f->end_count, uint32_t) };
	m->evidence =
		(struct evidence){ f, new_array(0, struct measured_link), .limit = limit_of(like, latency),
				   .kind = latency ? SCORE_LATENCY : SCORE_BANDWIDTH };
	json_array_foreach(json_object_get(result, "results"), i, row)
		if (row_has_pairs(row) && rows_test_alike(row, like) && read_matrix(m, row, err))
			return -1;
	share_standards(m, json_object_get(result, "ends"));
	for (uint32_t nth = 0; nth < f->rail_count; nth++) {
		struct rail_matrix *rail = &m->rails[nth];
		struct matrix alone;

		if (!rail->row)
			continue;
		if (matrix_open(&alone, rail->matrix.size, err))
			return -1;
		read_retests(m, result, nth, &alone);
		forget_starved(m, rail);
		add_links(m, rail, &alone);
		matrix_close(&alone);
		matrix_close(&rail->matrix);
	}
	return 0;
}

void test_matrices_close(struct test_matrices *m)
{
	for (uint32_t nth = 0; nth < m->fabric->rail_count; nth++) {
		matrix_close(&m->rails[nth].matrix);
		free(m->rails[nth].ends);
	}
	free(m->places);
	free(m->evidence.links);
}
