/* SPDX-License-Identifier: BSD-2-Clause */
/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* ours takes the name */

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define assert_near(value, expected, fraction)                                                               \
	assert_true(fabs((double)(value) - (double)(expected)) <= (fraction)*fabs((double)(expected)))

#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)

/* The same numbers on every machine, from a seed that the test fixes. */
static inline uint64_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return *seed ^ *seed >> 29;
}
