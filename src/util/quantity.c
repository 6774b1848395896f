/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers with units: read as people type them, and written for people to read. */
#include "util/quantity.h"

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

static const struct suffix shares[] = { { 1, { "ppm" } }, { PERCENT, { "%", "", "percent" } }, { 0 } };

static const struct {
	const struct suffix *suffixes;
	const char *expected, *not_whole;
} units[] = {
	[UNIT_COUNT] = { counts, "is not a number such as 1000 or 50k", "is not a whole number" },
	[UNIT_BYTES] = { sizes, "is not a size such as 8, 4k or 1MiB", "is not a whole number of bytes" },
	[UNIT_NS] = { times, "is not a time such as 500ms, 10s or 2min", "is finer than a nanosecond" },
	[UNIT_RATE] = { counts, "is not a rate such as 50k or 10Gbps", "is not a whole number a second" },
	[UNIT_PERCENT] = { shares, "is not a percentage such as 5%", "is finer than 0.0001%" },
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

static const char *parse_scaled(const char *text, enum unit unit, uint64_t *value)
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

/* Cuts @ending off @text, in any letter case. Returns where it began, or NULL. */
static char *cut_ending(char *text, const char *ending)
{
	char *found = strcasestr(text, ending);

	if (!found || found[strlen(ending) + strspn(found + strlen(ending), " \t")])
		return NULL;
	found[0] = '\0';
	return found;
}

/* Letter case is free here too, except that a capital B before a lower-case "ps" or "/s" is bytes. */
static const char *parse_rate(const char *text, uint64_t *value)
{
	static const char *const bits[] = { "bit/s", "bits/s", "bps", "b/s", "bit" };
	static const char *const messages[] = { "pps", "/s", "hz" };
	char number[64], *ending = NULL;
	uint64_t factor = 0;

	snprintf(number, sizeof number, "%s", text);
	for (size_t i = 0; i < ARRAY_SIZE(bits) && !ending; i++)
		if ((ending = cut_ending(number, bits[i])))
			factor = strstr(text, "Bps") || strstr(text, "B/s") ? 8 : 1;
	for (size_t i = 0; i < ARRAY_SIZE(messages) && !ending; i++)
		ending = cut_ending(number, messages[i]);
	uint64_t rate = 0;
	const char *why = parse_scaled(number, UNIT_RATE, &rate);

	if (why)
		return why;
	if (!rate)
		return "is no rate at all";
	if (rate > (factor ? 1e15 : 1e10))
		return "is too large";
	*value = factor ? rate * factor + RATE_IN_BITS : rate;
	return NULL;
}

const char *quantity_parse(const char *text, enum unit unit, uint64_t *value)
{
	return unit == UNIT_RATE ? parse_rate(text, value) : parse_scaled(text, unit, value);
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
	bool bits = unit == UNIT_RATE && value & RATE_IN_BITS;

	value -= bits ? RATE_IN_BITS : 0;
	const struct suffix *suffix = unit == UNIT_COUNT ? counts : exact_suffix(value, unit);
	struct shown shown;

	snprintf(shown.text, sizeof shown.text, "%" PRIu64 "%s%s", value / suffix->factor,
		 suffix->spellings[0], bits ? "bps" : "");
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
