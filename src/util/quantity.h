/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers with units: read as people type them, and written for people to read. */
#pragma once

#include "util/base.h"

enum unit {
	UNIT_COUNT,   /* 1000, 50k, 1e6, 0x10: decimal suffixes */
	UNIT_BYTES,   /* 4k, 4KB and 4KiB are all 4096 */
	UNIT_NS,      /* 500ms, 1.5s, 2min; a bare number is seconds */
	UNIT_RATE,    /* messages a second, as 50k; or with RATE_IN_BITS, from 10Gbps or 1.25GB/s */
	UNIT_PERCENT, /* parts per million, from 5% or 5 */
};

#define PERCENT 10000ULL

#define RATE_IN_BITS (1ULL << 62)

static inline double rate_per_second(uint64_t rate, double message_bytes)
{
	return rate & RATE_IN_BITS ? (double)(rate - RATE_IN_BITS) / 8 / message_bytes : (double)rate;
}

/* Returns NULL, or why @text is not a whole number of @unit, as a phrase to follow it. */
const char *quantity_parse(const char *text, enum unit unit, uint64_t *value);

/* Returned by value, so that several can be arguments of one printf: show_ns(x).text */
struct shown {
	char text[32];
};

struct shown show_bytes(uint64_t bytes); /* exact: 8 B, 64 KiB, 1500 B */
struct shown show_ns(double ns);	 /* three digits: 2.03 us */
struct shown show_count(double count);	 /* exact below a million, then 1.25 M */
struct shown show_bit_rate(double gbps); /* four digits: 399.8 Gb/s */
struct shown show_message_rate(double mpps);

/* As a user would type it, and exact: 10s, 4KiB, 128. */
struct shown show_typed(uint64_t value, enum unit unit);
