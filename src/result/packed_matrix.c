/* SPDX-License-Identifier: BSD-2-Clause */
/* The form of a matrix in a large result. */
#include "result/packed_matrix.h"

#include "util/fatal.h"
#include "util/text.h"

#include <float.h>
#include <string.h>

enum { CODE_BITS = 9, CODES = 1 << CODE_BITS, DIGIT_BITS = 6, DIGITS = 1 << DIGIT_BITS };

/* A positive float's bits rise with it. Without the lowest 14, a step is 0.1% to 0.2%. */
enum { FINEST_SHIFT = 14, STEPS = 1 << (31 - FINEST_SHIFT) };

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

struct figure_step {
	double sum;
	size_t count;
	unsigned code;
};

static uint32_t step_of(float cell)
{
	uint32_t bits;

	memcpy(&bits, &cell, sizeof bits);
	return bits >> FINEST_SHIFT;
}

/* A level covers @width steps from the lowest that is in use. Returns how many levels that takes. */
static unsigned assign_codes(struct figure_step *steps, uint32_t width)
{
	unsigned levels = 0;

	for (uint32_t step = 0, end = 0; step < STEPS; step++) {
		if (steps[step].count && step >= end) {
			end = step + width;
			levels++;
		}
		steps[step].code = PACKED_FIRST_LEVEL + levels - 1;
	}
	return levels;
}

/* Gives each step its code, as finely as the codes allow. A level is the mean of its figures. */
static json_t *choose_levels(const float *cells, size_t count, struct figure_step *steps)
{
	struct figure_step levels[CODES] = { 0 };
	json_t *list = json_array();

	for (const float *cell = cells; cell < cells + count; cell++) {
		if (*cell > 0) {
			steps[step_of(*cell)].sum += *cell;
			steps[step_of(*cell)].count++;
		}
	}
	for (uint32_t width = 1; assign_codes(steps, width) > CODES - PACKED_FIRST_LEVEL;)
		width++;
	for (const struct figure_step *step = steps; step < steps + STEPS; step++) {
		levels[step->code].sum += step->sum;
		levels[step->code].count += step->count;
	}
	for (const struct figure_step *level = levels; level < levels + CODES; level++)
		if (level->count)
			json_array_append_new(
				list,
				json_real(strtod(FORMAT("%.4g", level->sum / (double)level->count), NULL)));
	return list;
}

static unsigned code_of(float cell, const struct figure_step *steps)
{
	if (cell > 0)
		return steps[step_of(cell)].code;
	return cell < 0 ? PACKED_FAILED : PACKED_UNTRIED;
}

json_t *packed_matrix_to_json(const float *cells, uint32_t size)
{
	struct figure_step *steps = new_array(STEPS, struct figure_step);
	char *line = new_array(packed_line_bytes(size), char);
	json_t *levels = choose_levels(cells, (size_t)size * size, steps), *lines = json_array();

	for (uint32_t from = 0; from < size; from++) {
		const float *row = cells + (size_t)from * size;
		char *at = line;

		for (uint32_t to = 0; to < size; to += 2) {
			unsigned two = code_of(row[to], steps) << CODE_BITS |
				       code_of(to + 1 < size ? row[to + 1] : 0, steps);

			*at++ = digits[two >> 2 * DIGIT_BITS];
			*at++ = digits[(two >> DIGIT_BITS) % DIGITS];
			*at++ = digits[two % DIGITS];
		}
		json_array_append_new(lines, json_stringn_nocheck(line, (size_t)(at - line)));
	}
	free(line);
	free(steps);
	return json_pack("{so so}", "levels", levels, "lines", lines);
}

static int digit_value(char digit)
{
	static int8_t values[UINT8_MAX + 1]; /* one more than each digit's */

	if (!values['/'])
		for (int value = 0; value < DIGITS; value++)
			values[(uint8_t)digits[value]] = (int8_t)(value + 1);
	return values[(uint8_t)digit] - 1;
}

unsigned packed_code(const char *line, size_t to)
{
	const char *at = line + to / 2 * 3 + to % 2;
	int high = digit_value(at[0]), low = digit_value(at[1]);

	if (high < 0 || low < 0)
		return CODES;
	unsigned bits = (unsigned)(high << DIGIT_BITS | low);

	return to % 2 ? bits % CODES : bits >> (2 * DIGIT_BITS - CODE_BITS);
}

bool packed_matrix_is_valid(const json_t *packed, size_t size)
{
	const json_t *levels = json_object_get(packed, "levels"), *lines = json_object_get(packed, "lines"),
		     *item;
	size_t codes = PACKED_FIRST_LEVEL + json_array_size(levels), i;

	if (codes > CODES || json_array_size(lines) != size)
		return false;
	json_array_foreach(levels, i, item)
		if (json_number_value(item) < FLT_MIN || json_number_value(item) > FLT_MAX)
			return false;
	json_array_foreach(lines, i, item) {
		const char *line = json_string_value(item);

		if (json_string_length(item) != packed_line_bytes(size))
			return false;
		for (size_t to = 0; to < size; to++)
			if (packed_code(line, to) >= codes)
				return false;
	}
	return true;
}
