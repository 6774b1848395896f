/* SPDX-License-Identifier: BSD-2-Clause */
/* A cluster's figures, to and from JSON. */
#include "result/matrix.h"

#include "result/packed_matrix.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { DIGITS = 4, SPARSE_BELOW_ONE_IN = 8, KNOWN_NUMBERS = 9000 };

int matrix_open(struct matrix *matrix, size_t size, struct error *err)
{
	*matrix = (struct matrix){ 0 };
	if (size > MATRIX_MAX_SIZE)
		return fail(err, "usage", NULL, "a cluster may have at most %d hosts", MATRIX_MAX_SIZE);
	*matrix = (struct matrix){ size, calloc(MAX(size * size, 1), sizeof *matrix->cells) };
	return matrix->cells ? 0 : fail_memory(err);
}

void matrix_close(struct matrix *matrix)
{
	free(matrix->cells);
	*matrix = (struct matrix){ 0 };
}

static double scale_of(float cell)
{
	return pow(10, DIGITS - 1 - floor(log10((double)cell)));
}

/* Millions of cells hold a few thousand numbers, so equal ones share an object in @known. */
static json_t *cell_to_json(float cell, json_t **known)
{
	if (cell <= 0)
		return json_null();
	double scale = scale_of(cell), digits = round(cell * scale);
	json_t **number = &known[(size_t)digits % KNOWN_NUMBERS];

	if (json_real_value(*number) != digits / scale) {
		json_decref(*number);
		*number = json_real(digits / scale);
	}
	return json_incref(*number);
}

json_t *matrix_figure(float cell)
{
	double scale = scale_of(cell);

	return json_real(round(cell * scale) / scale);
}

double matrix_json_bytes(size_t size, size_t links)
{
	if (links < size * size / SPARSE_BELOW_ONE_IN)
		return (double)links * sizeof "[1000, 1000, 100.1],";
	return (double)(size * size) * sizeof "100.1,";
}

static json_t *ends_to_json(const struct matrix *matrix, size_t first_end)
{
	json_t *ends = json_array();

	for (uint32_t place = 0; place < matrix->size; place++)
		json_array_append_new(ends, json_integer((json_int_t)first_end + place));
	return ends;
}

json_t *matrix_to_packed_json(const struct matrix *matrix, const char *figure, size_t first_end)
{
	return json_pack("{ss so so s[]}", "figure", figure, "ends", ends_to_json(matrix, first_end),
			 "packed", packed_matrix_to_json(matrix->cells, matrix->size), "failed");
}

static bool is_sparse(const struct matrix *matrix)
{
	size_t cells = (size_t)matrix->size * matrix->size, figures = 0;

	for (size_t i = 0; i < cells; i++)
		figures += matrix->cells[i] > 0;
	return figures < cells / SPARSE_BELOW_ONE_IN;
}

json_t *matrix_to_json(const struct matrix *matrix, const char *figure, size_t first_end)
{
	json_t *figures = json_array(), *failed = json_array();
	json_t *known[KNOWN_NUMBERS] = { 0 };
	bool sparse = is_sparse(matrix);

	for (uint32_t from = 0; from < matrix->size; from++) {
		json_t *line = sparse ? NULL : json_array();

		for (uint32_t to = 0; to < matrix->size; to++) {
			float cell = *matrix_cell(matrix, from, to);

			if (cell == CELL_FAILED)
				json_array_append_new(failed, json_pack("[ii]", from, to));
			if (!sparse)
				json_array_append_new(line, cell_to_json(cell, known));
			else if (cell > 0)
				json_array_append_new(
					figures, json_pack("[iio]", from, to, cell_to_json(cell, known)));
		}
		if (line)
			json_array_append_new(figures, line);
	}
	for (size_t i = 0; i < KNOWN_NUMBERS; i++)
		json_decref(known[i]);
	return json_pack("{ss so so so}", "figure", figure, "ends", ends_to_json(matrix, first_end),
			 sparse ? "links" : "values", figures, "failed", failed);
}

static float cell_from_json(const json_t *json)
{
	double value = json_number_value(json);

	return value > 0 && value <= FLT_MAX ? (float)value : CELL_UNTRIED;
}

/* @link starts with its two ends. */
static void set_link(struct matrix *matrix, const json_t *link, float cell)
{
	double from = json_number_value(json_array_get(link, 0)),
	       to = json_number_value(json_array_get(link, 1));

	if (from >= 0 && from < matrix->size && to >= 0 && to < matrix->size && from != to)
		*matrix_cell(matrix, (uint32_t)from, (uint32_t)to) = cell;
}

static void unpack(struct matrix *matrix, const json_t *packed)
{
	const json_t *levels = json_object_get(packed, "levels"), *lines = json_object_get(packed, "lines");

	for (uint32_t from = 0; from < matrix->size; from++) {
		const json_t *line = json_array_get(lines, from);

		if (json_string_length(line) != packed_line_bytes(matrix->size))
			continue;
		for (uint32_t to = 0; to < matrix->size; to++) {
			unsigned code = packed_code(json_string_value(line), to);

			if (code == PACKED_FAILED)
				*matrix_cell(matrix, from, to) = CELL_FAILED;
			else if (code != PACKED_UNTRIED)
				*matrix_cell(matrix, from, to) =
					cell_from_json(json_array_get(levels, code - PACKED_FIRST_LEVEL));
		}
	}
}

int matrix_from_json(struct matrix *matrix, const json_t *json, struct error *err)
{
	const json_t *values = json_object_get(json, "values");
	json_t *link;
	size_t i;

	if (matrix_open(matrix, json_array_size(json_object_get(json, "ends")), err))
		return -1;
	for (uint32_t from = 0; from < matrix->size; from++) {
		const json_t *line = json_array_get(values, from);

		for (uint32_t to = 0; to < MIN(json_array_size(line), matrix->size); to++)
			*matrix_cell(matrix, from, to) = cell_from_json(json_array_get(line, to));
	}
	unpack(matrix, json_object_get(json, "packed"));
	json_array_foreach(json_object_get(json, "links"), i, link)
		set_link(matrix, link, cell_from_json(json_array_get(link, 2)));
	json_array_foreach(json_object_get(json, "failed"), i, link)
		set_link(matrix, link, CELL_FAILED);
	return 0;
}

void matrix_add_retested(json_t *json, struct hop hop, float cell)
{
	if (!json_object_get(json, "retested"))
		json_object_set_new(json, "retested", json_array());
	json_array_append_new(json_object_get(json, "retested"),
			      json_pack("[iio]", hop.from, hop.to, matrix_figure(cell)));
}

void matrix_apply_retests(struct matrix *matrix, const json_t *json)
{
	json_t *link;
	size_t i;

	json_array_foreach(json_object_get(json, "retested"), i, link)
		set_link(matrix, link, cell_from_json(json_array_get(link, 2)));
}
