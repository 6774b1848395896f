/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a threshold, and applies it to a row or a value. */
#include "report/threshold.h"

#include "report/rows.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define EXAMPLES "quote it for the shell, as in --expect 'gbps>=90%' or --expect 'p99<5us'"

/* A sign that begins another comes after it. */
static const struct sign {
	const char *text;
	unsigned relation;
} signs[] = {
	{ ">=", ABOVE | EQUAL }, { "=>", ABOVE | EQUAL }, { "\u2265", ABOVE | EQUAL },
	{ "<=", BELOW | EQUAL }, { "=<", BELOW | EQUAL }, { "\u2264", BELOW | EQUAL },
	{ "!=", BELOW | ABOVE }, { "==", EQUAL },	  { ">", ABOVE },
	{ "<", BELOW },		 { "=", EQUAL },
};

/* Ends @text at its first sign, and returns what follows that; or NULL. */
static char *cut_at_sign(char *text, unsigned *relation)
{
	for (; *text; text++) {
		for (const struct sign *sign = signs; sign < signs + ARRAY_SIZE(signs); sign++) {
			if (strncmp(text, sign->text, strlen(sign->text)) == 0) {
				*relation = sign->relation;
				*text = '\0';
				return text + strlen(sign->text);
			}
		}
	}
	return NULL;
}

/* What one @suffix is in the figure's own unit, or NAN if it is not a unit of that figure. */
static double unit_worth(const struct figure *figure, const char *suffix)
{
	uint64_t worth;

	if (!isalpha((unsigned char)*suffix) && *suffix != '/' && isascii(*suffix))
		return NAN;
	if (strpbrk(suffix, "0123456789") ||
	    quantity_parse(label_of("1%s", suffix).text, figure_units[figure->measure].typed, &worth))
		return NAN;
	if (figure->measure == MEASURE_GBPS)
		return worth & RATE_IN_BITS || !suffix[1] ? (double)(worth & ~RATE_IN_BITS) / 1e9 : NAN;
	if (worth & RATE_IN_BITS)
		return NAN;
	return (double)worth / (figure->measure == MEASURE_MPPS ? 1e6 : 1);
}

/* Returns NULL, or what is wrong with @text. @named is the figure as it was typed. */
static const char *parse_limit(struct threshold *t, const char *named, char *text)
{
	enum figure_unit measure = t->figure->measure;
	char *suffix;
	double number = strtod(text, &suffix);

	suffix = text_strip(suffix, "");
	t->of_line = strcmp(suffix, "%") == 0 && figure_is(t->figure, "gbps");
	if (t->of_line || (strcmp(suffix, "%") == 0 && measure == MEASURE_RATIO))
		number /= 100;
	else if (*suffix)
		number *= unit_worth(t->figure, suffix);
	else if (measure == MEASURE_NS && !strcasestr(named, "_ns"))
		number = NAN;
	if (!isfinite(number) || !isdigit((unsigned char)text[*text == '.']))
		return figure_units[measure].example;
	/* Rounded as figures are, so that 1.1us is exactly a figure of 1100. */
	json_auto_t *rounded = figure(number);

	t->limit = measure == MEASURE_COUNT && number > 1e9 ? number : json_number_value(rounded);
	return NULL;
}

int threshold_parse(struct threshold *t, const char *text, struct error *err)
{
	char copy[sizeof t->text];

	*t = (struct threshold){ 0 };
	if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
		return fail(err, "usage", NULL, "--expect: '%.80s...' is too long", text);
	TEXT_COPY(t->text, text_strip(copy, ""));
	char *colon = strrchr(copy, ':'), *name = colon ? colon + 1 : copy;
	char *limit = cut_at_sign(name, &t->relation);

	if (!limit)
		return fail(err, "usage", EXAMPLES, "--expect: '%s' has no <, <=, ==, !=, >= or >", t->text);
	if (colon) {
		*colon = '\0';
		TEXT_COPY(t->selector, text_strip(copy, ""));
	}
	t->figure = figure_asked("--expect", name = text_strip(name, ""), err);
	if (!t->figure)
		return -1;
	const char *wanted = parse_limit(t, name, text_strip(limit, ""));

	return wanted ? fail(err, "usage", NULL, "--expect: '%s' must end with %s", t->text, wanted) : 0;
}

/* The port may be left out of its name. */
static bool adapter_answers_to(const char *device, const char *word)
{
	size_t length = strlen(word);

	return strcasecmp(word, "each") == 0 ||
	       (strncasecmp(word, device, length) == 0 && (!device[length] || device[length] == ':'));
}

static bool row_answers_to(const json_t *row, char *word)
{
	const char *const names[] = { text_at(row, "test"), text_at(row, "op"),	  text_at(row, "step"),
				      text_at(row, "kind"), text_at(row, "load"), NULL };
	char *value = word;
	uint64_t bytes;

	if (text_find(names, word) >= 0)
		return true;
	if (text_is(row, "kind", "adapter") && adapter_answers_to(text_at(row, "device"), word))
		return true;
	/* Params leave out what is at its default. */
	if (strcasecmp(word, "rail=0") == 0 && json_object_get(row, "matrix"))
		return !param_at(row, "rail");
	if (!quantity_parse(word, UNIT_BYTES, &bytes))
		return (double)bytes == (number_at(row, "size_bytes") ?: NAN);
	const json_t *param =
		json_object_get(json_object_get(row, "params"), text_strip(strsep(&value, "="), ""));

	return param && (!value || strcasecmp(value_label(param).text, text_strip(value, "")) == 0);
}

bool selector_matches(const char *selector, const json_t *row)
{
	char copy[256], *rest = TEXT_COPY(copy, selector), *word;

	while ((word = strsep(&rest, ",")))
		if (*(word = text_strip(word, "")) && !row_answers_to(row, word))
			return false;
	return true;
}

bool threshold_is_met(const struct threshold *t, double value)
{
	return (value < t->limit && t->relation & BELOW) || (value == t->limit && t->relation & EQUAL) ||
	       (value > t->limit && t->relation & ABOVE);
}
