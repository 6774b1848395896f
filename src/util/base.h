/* SPDX-License-Identifier: BSD-2-Clause */
/* Macros and constants that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX, roundup, howmany */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof *(array))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))
#define COLD __attribute__((cold, noinline))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define MICROSECOND 1000ULL
#define MILLISECOND 1000000ULL
#define SECOND 1000000000ULL
#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* A number that was not given, so that rdmameter chooses; as a limit, none. */
#define UNSET UINT64_MAX

static inline uint64_t given_or(uint64_t value, uint64_t otherwise)
{
	return value == UNSET ? otherwise : value;
}

static inline uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
	return MAX(least, MIN(value, most));
}
