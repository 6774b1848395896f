/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The form of a matrix in a large result, at a byte and a half for each link. "levels" lists the figures that
 * occur, after rounding. "lines" has a string for each sender, where three digits of base 64 hold two codes
 * of 9 bits: 0 for a link that was not tried, 1 if it failed, and otherwise 2 more than its level's index.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { PACKED_UNTRIED, PACKED_FAILED, PACKED_FIRST_LEVEL };

/* @cells is @size by @size, with 0 for a link that was not tried, and less for one that failed. */
json_t *packed_matrix_to_json(const float *cells, uint32_t size);

static inline size_t packed_line_bytes(size_t size)
{
	return (size + 1) / 2 * 3;
}

/* Whether @packed has a whole line for each of @size senders, and a figure for each code in them. */
bool packed_matrix_is_valid(const json_t *packed, size_t size);

/* @line must be long enough. What is not a digit gives a code that no level has. */
unsigned packed_code(const char *line, size_t to);
