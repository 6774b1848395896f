/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers with units: read as people type them, and written for people to read. */
#include "model/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct suffix {
	uint64_t factor;
	const char *spellings[7]; /* the first is the one we write */
};

static const struct suffix counts[] = {
	{ 1, { "" } },		 { 1000, { "k" } },	     { 1000000, { "M" } },
	{ 1000000000, { "G" } }, { 1000000000000, { "T" } }, { 0 },
};

static const struct suffix sizes[] = {
	{ 1, { "", "B", "byte", "bytes" } },	    { KIB, { "KiB", "k", "KB", "Ki" } },
	{ MIB, { "MiB", "M", "MB", "Mi" } },	    { GIB, { "GiB", "G", "GB", "Gi" } },
	{ 1024 * GIB, { "TiB", "T", "TB", "Ti" } }, { 0 },
};

static const struct suffix times[] = {
	{ 1, { "ns", "nsec" } },
	{ MICROSECOND, { "us", "usec", "\u00b5s", "\u03bcs" } },
	{ MILLISECOND, { "ms", "msec" } },
	{ SECOND, { "s", "", "sec", "secs", "second", "seconds" } },
	{ 60 * SECOND, { "min", "m", "mins", "minute", "minutes" } },
	{ 3600 * SECOND, { "h", "hr", "hour", "hours" } },
	{ 86400 * SECOND, { "d", "day", "days" } },
	{ 0 },
};

static const struct {
	const struct suffix *suffixes;
	const char *expected, *not_whole;
} units[] = {
	[UNIT_COUNT] = { counts, "is not a number such as 1000 or 50k", "is not a whole number" },
	[UNIT_BYTES] = { sizes, "is not a size such as 8, 4k or 1MiB", "is not a whole number of bytes" },
	[UNIT_NS] = { times, "is not a time such as 500ms, 10s or 2min", "is finer than a nanosecond" },
};

static uint64_t suffix_factor(const struct suffix *suffix, const char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	for (; suffix->factor; suffix++)
		for (const char *const *spelling = suffix->spellings; *spelling; spelling++)
			if (strlen(*spelling) == length && strncasecmp(*spelling, text, length) == 0)
				return suffix->factor;
	return 0;
}

const char *quantity_parse(const char *text, enum unit unit, uint64_t *value)
{
	char *rest;

	text += strspn(text, " \t");
	if (!isdigit((unsigned char)text[text[0] == '.']))
		return units[unit].expected;
	long double number = strtold(text, &rest);
	uint64_t factor = suffix_factor(units[unit].suffixes, rest + strspn(rest, " \t"));

	if (!factor)
		return units[unit].expected;
	number *= factor;
	if (number >= 0x1p63L)
		return "is too large";
	/* Decimal fractions are inexact in binary: 1.1k comes out a hair off 1100. */
	if (fabsl(number - roundl(number)) > number * 1e-15L)
		return units[unit].not_whole;
	*value = (uint64_t)roundl(number);
	return NULL;
}

/* The largest unit that divides @value. */
static const struct suffix *exact_suffix(uint64_t value, enum unit unit)
{
	const struct suffix *suffix = units[unit].suffixes;

	while (value && suffix[1].factor && value % suffix[1].factor == 0)
		suffix++;
	return suffix;
}

struct shown show_typed(uint64_t value, enum unit unit)
{
	const struct suffix *suffix = unit == UNIT_COUNT ? counts : exact_suffix(value, unit);
	struct shown shown;

	snprintf(shown.text, sizeof shown.text, "%" PRIu64 "%s", value / suffix->factor,
		 suffix->spellings[0]);
	return shown;
}

struct shown show_bytes(uint64_t bytes)
{
	const struct suffix *suffix = exact_suffix(bytes, UNIT_BYTES);
	struct shown shown;

	snprintf(shown.text, sizeof shown.text, "%" PRIu64 " %s", bytes / suffix->factor,
		 suffix->factor == 1 ? "B" : suffix->spellings[0]);
	return shown;
}

/* @value to @digits significant digits, in the first of @names, each 1000 times the last, that suits. */
static struct shown show_scaled(double value, int digits, const char *const *names)
{
	double rounds_up = 1 - 0.5 * pow(10, -digits);
	struct shown shown;

	for (; names[1] && value >= 1000 * rounds_up; names++)
		value /= 1000;
	int decimals = digits - 1 - (value >= 10 * rounds_up) - (value >= 100 * rounds_up);

	snprintf(shown.text, sizeof shown.text, "%.*f %s", decimals, value, *names);
	return shown;
}

struct shown show_ns(double ns)
{
	return show_scaled(ns, 3, (const char *const[]){ "ns", "us", "ms", "s", NULL });
}

struct shown show_count(double count)
{
	struct shown shown;

	if (count >= 1e6)
		return show_scaled(count / 1e6, 3, (const char *const[]){ "M", "G", "T", "P", NULL });
	snprintf(shown.text, sizeof shown.text, "%.0f", count);
	return shown;
}

struct shown show_bit_rate(double gbps)
{
	return show_scaled(gbps * 1e6, 4, (const char *const[]){ "kb/s", "Mb/s", "Gb/s", "Tb/s", NULL });
}

struct shown show_message_rate(double mpps)
{
	return show_scaled(mpps * 1e6, 4, (const char *const[]){ "/s", "k/s", "M/s", "G/s", NULL });
}
