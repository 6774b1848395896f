/* SPDX-License-Identifier: BSD-2-Clause */
/* Parses, checks and writes the value of an option, by its row in a table. */
#include "config/option.h"

#include "util/ip.h"
#include "util/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { VALUE_BYTES = 4096 };

/* Room for a value of any kind. */
union option_value {
	struct texts texts;
	struct list list;
};

static const size_t value_bytes[] = {
	[OPTION_FLAG] = sizeof(bool),
	[OPTION_NUMBER] = sizeof(uint64_t),
	[OPTION_WORD] = sizeof(int),
	[OPTION_TEXT] = sizeof(char *),
	[OPTION_TEXTS] = sizeof(struct texts),
	[OPTION_NUMBERS] = sizeof(struct list),
	[OPTION_WORDS] = sizeof(struct list),
	[OPTION_SERIES] = sizeof(struct list),
	[OPTION_AMOUNT] = sizeof(struct amount),
	[OPTION_ADDRESS] = sizeof(struct in6_addr),
	[OPTION_WEIGHED] = sizeof(struct list),
};

static void *field(const struct option_row *option, const void *base)
{
	return (char *)base + option->offset;
}

static int refuse(const struct option_row *option, const char *text, const char *why, struct error *err)
{
	return fail(err, "usage", NULL, "--%s: '%.80s' %s", option->name, text, why);
}

static int parse_number(const struct option_row *option, const char *text, uint64_t *number,
			struct error *err)
{
	const char *why = quantity_parse(text, option->unit, number);

	if (why)
		return refuse(option, text, why, err);
	if (*number < option->min || *number > option->max)
		return fail(err, "usage", NULL, "--%s: '%.80s' is not between %s and %s", option->name, text,
			    show_typed(option->min, option->unit).text,
			    show_typed(option->max, option->unit).text);
	return 0;
}

static int parse_word(const struct option_row *option, const char *text, int *word, struct error *err)
{
	struct suggestion suggestion = { .word = text };
	char why[256] = "is not one of ";

	*word = text_find(option->words, text);
	if (*word >= 0 && *text)
		return 0;
	for (int i = 0; option->words[i]; i++) {
		/* Of a numbered series, such as cuda:0 to cuda:15, the first stands for all. */
		const char *number = strchr(option->words[i], ':');

		if (*option->words[i] && (!number || strcmp(number, ":0") == 0))
			text_append(why, sizeof why, "%s%s%s", i ? ", " : "", option->words[i],
				    number ? "..." : "");
		suggestion_offer(&suggestion, option->words[i]);
	}
	return fail(err, "usage",
		    suggestion.nearest ? FORMAT("did you mean '%s'?", suggestion.nearest) : NULL,
		    "--%s: '%.80s' %s", option->name, text, why);
}

static int list_add(const struct option_row *option, struct list *list, uint64_t item, struct error *err)
{
	for (unsigned i = 0; option->kind != OPTION_SERIES && i < list->count; i++)
		if (list->item[i] == item)
			return 0;
	if (list->count == LIST_MAX)
		return fail(err, "usage", NULL, "--%s: more than %d values", option->name, LIST_MAX);
	list->item[list->count++] = item;
	return 0;
}

static int add_words(const struct option_row *option, char *text, struct list *list, struct error *err)
{
	int word;

	if (option->kind == OPTION_SERIES || strcasecmp(text, "all") != 0)
		return parse_word(option, text, &word, err) ? -1 : list_add(option, list, word, err);
	for (word = 0; option->words[word]; word++)
		if (list_add(option, list, word, err))
			return -1;
	return 0;
}

/* Adds one number, or a range written a..b or a-b, with both its ends. */
static int add_numbers(const struct option_row *option, char *text, struct list *list, struct error *err)
{
	char *mark = strstr(text, "..") ?: strchr(text + 1, '-');
	const char *upper = mark ? mark + 1 + (*mark == '.') : text;
	uint64_t first, last;

	if (list->count && text[0] == '0' && isdigit((unsigned char)text[1]))
		return refuse(option, text, "follows a comma, which here separates values, not thousands",
			      err);
	if (mark)
		*mark = '\0';
	if (parse_number(option, text, &first, err) || parse_number(option, upper, &last, err))
		return -1;
	if (first > last)
		return refuse(option, upper, "is below the start of its range", err);
	if (first < last && option->unit == UNIT_RATE)
		return refuse(option, upper, "ends a range, and rates are given one by one", err);
	bool doubles = option->unit == UNIT_BYTES || option->flags & OPTION_DOUBLES;

	for (uint64_t at = first; at < last;) {
		if (list_add(option, list, at, err))
			return -1;
		at = doubles && at ? 2ULL << (63 - __builtin_clzll(at)) : at + 1;
	}
	return list_add(option, list, last, err);
}

static int add_weighed(const struct option_row *option, char *text, struct list *list, struct error *err)
{
	char *weight_text = text;
	uint64_t value, weight = 1;

	if (parse_number(option, strsep(&weight_text, ":"), &value, err))
		return -1;
	if (weight_text)
		weight_text[strcspn(weight_text, "%")] = '\0';
	if (weight_text &&
	    (quantity_parse(weight_text, UNIT_COUNT, &weight) || !weight || weight > UINT16_MAX))
		return refuse(option, weight_text, "is not a whole weight from 1 to 65535", err);
	for (unsigned i = 0; i < list->count; i++)
		if (WEIGHED_VALUE(list->item[i]) == value)
			return refuse(option, text, "is given twice", err);
	return list_add(option, list, value << 16 | weight, err);
}

static int parse_list(const struct option_row *option, const char *text, struct list *list, struct error *err)
{
	static __typeof__(add_words) *const add[] = { [OPTION_NUMBERS] = add_numbers,
						      [OPTION_WORDS] = add_words,
						      [OPTION_SERIES] = add_words,
						      [OPTION_WEIGHED] = add_weighed };
	char copy[VALUE_BYTES], *rest = copy, *item;

	if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
		return refuse(option, text, "is too long", err);
	memset(list, 0, sizeof *list);
	while ((item = strsep(&rest, ","))) {
		item = text_strip(item, "");
		if (!*item)
			return refuse(option, text, "has an empty value", err);
		if (add[option->kind](option, item, list, err))
			return -1;
	}
	return 0;
}

static int parse_amount(const struct option_row *option, const char *text, struct amount *amount,
			struct error *err)
{
	*amount = (struct amount){ UNSET, UNSET };
	bool counted = !quantity_parse(text, UNIT_COUNT, &amount->count);
	bool timed = !quantity_parse(text, UNIT_NS, &amount->ns);

	if (counted && timed && strpbrk(text, "mM"))
		return refuse(option, text, "could be millions or minutes: write 1e6 or 1min", err);
	if (!counted && !timed)
		return refuse(option, text, "is neither a count such as 1000 nor a time such as 100ms", err);
	if (counted)
		amount->ns = UNSET;
	if (counted && amount->count > option->max)
		return refuse(option, text, "is too large", err);
	return 0;
}

static int add_text(const struct option_row *option, const char *text, struct texts *texts, struct error *err)
{
	if (texts->count == LIST_MAX)
		return fail(err, "usage", NULL, "--%s: more than %d values", option->name, LIST_MAX);
	texts->item[texts->count++] = text;
	return 0;
}

/* @value has the type that the option's kind names. */
static int parse(const struct option_row *option, const char *text, void *value, struct error *err)
{
	switch (option->kind) {
	case OPTION_FLAG:
		*(bool *)value = true;
		return 0;
	case OPTION_NUMBER:
		return parse_number(option, text, value, err);
	case OPTION_WORD:
		return parse_word(option, text, value, err);
	case OPTION_TEXT:
		*(const char **)value = text;
		return *text ? 0 : refuse(option, text, "is empty", err);
	case OPTION_TEXTS:
		return add_text(option, text, value, err);
	case OPTION_AMOUNT:
		return parse_amount(option, text, value, err);
	case OPTION_ADDRESS:
		return ip_parse(text, value) ? 0 : refuse(option, text, "is not an address", err);
	default:
		return parse_list(option, text, value, err);
	}
}

/* Writes only as much as the option's kind takes. */
static void default_value(const struct option_row *option, void *to)
{
	bool unset = option->kind == OPTION_NUMBER || option->kind == OPTION_AMOUNT;

	memset(to, unset ? 0xff : 0, value_bytes[option->kind]);
	if (option->preset)
		parse(option, option->preset, to, &(struct error){ 0 });
}

void options_preset(const struct option_row *table, void *base)
{
	for_each_option(option, table)
		default_value(option, field(option, base));
}

const struct option_row *option_find(const struct option_row *table, const char *name)
{
	for_each_option(option, table)
		if (text_find((const char *const[]){ option->name, NULL }, name) == 0)
			return option;
	return NULL;
}

static int set_value(const struct option_row *option, void *base, const char *text, struct error *err)
{
	union option_value value;

	memcpy(&value, field(option, base), value_bytes[option->kind]);
	if (parse(option, text, &value, err))
		return -1;
	memcpy(field(option, base), &value, value_bytes[option->kind]);
	return 0;
}

/* "2,5M" is a list, and is also how much of the world writes 2.5M. "8,4k" is not: 8.4k is no size. */
static int check_decimal_comma(const struct option_row *option, const char *text, struct error *err)
{
	char whole[3], fraction[8], unit[16];
	int length = 0;

	if (sscanf(text, " %2[0-9],%7[0-9]%15[^0-9,.-]%n", whole, fraction, unit, &length) != 3 ||
	    text[length])
		return 0;
	const char *decimal = FORMAT("%s.%s%s", whole, fraction, unit);

	if (quantity_parse(decimal, option->unit, &(uint64_t){ 0 }))
		return 0;
	return fail(err, "usage",
		    FORMAT("write %s for one value, or '%s, %s%s' for two", decimal, whole, fraction, unit),
		    "--%s: the comma in '%s' may be a decimal comma", option->name, text);
}

/* Whoever writes "1,10,100Gbps" does not mean one message a second. */
static int check_rate_units(const struct option_row *option, const char *text, struct error *err)
{
	char first[24], next[64];
	uint64_t rate;

	for (const char *at = text; at; at = strchr(at + 1, ','))
		if (sscanf(at + (*at == ','), " %23[0-9.],%63[^, ]", first, next) == 2 &&
		    !quantity_parse(next, UNIT_RATE, &rate) && rate & RATE_IN_BITS)
			return fail(err, "usage", "give each rate its unit, such as Gbps or /s",
				    "--%s: '%s' has no unit, and comes before %s", option->name, first, next);
	return 0;
}

int option_set(const struct option_row *option, void *base, const char *text, struct error *err)
{
	if (option->kind == OPTION_NUMBERS && *text &&
	    (check_decimal_comma(option, text, err) ||
	     (option->unit == UNIT_RATE && check_rate_units(option, text, err))))
		return -1;
	return set_value(option, base, text, err);
}

bool option_is_default(const struct option_row *option, const void *base)
{
	union option_value preset;

	default_value(option, &preset);
	return memcmp(field(option, base), &preset, value_bytes[option->kind]) == 0;
}

static json_t *number_to_json(uint64_t number, enum unit unit)
{
	return unit == UNIT_NS ? json_string(show_typed(number, unit).text)
			       : json_integer((json_int_t)number);
}

static json_t *list_to_json(const struct option_row *option, const struct list *list)
{
	char text[VALUE_BYTES] = "";

	for (unsigned i = 0; i < list->count; i++) {
		uint64_t item = list->item[i];

		text_append(text, sizeof text, "%s", i ? "," : "");
		if (option->kind == OPTION_WEIGHED)
			text_append(text, sizeof text, "%s:%u",
				    show_typed(WEIGHED_VALUE(item), option->unit).text, WEIGHT_OF(item));
		else
			text_append(text, sizeof text, "%s",
				    option->words ? option->words[item]
						  : show_typed(item, option->unit).text);
	}
	return json_string(text);
}

json_t *option_to_json(const struct option_row *option, const void *base)
{
	const void *value = field(option, base);
	const struct amount *amount = value;

	switch (option->kind) {
	case OPTION_FLAG:
		return json_boolean(*(const bool *)value);
	case OPTION_NUMBER:
		return number_to_json(*(const uint64_t *)value, option->unit);
	case OPTION_WORD:
		return json_string(option->words[*(const int *)value]);
	case OPTION_AMOUNT:
		return amount->count != UNSET ? number_to_json(amount->count, UNIT_COUNT)
					      : number_to_json(amount->ns, UNIT_NS);
	case OPTION_ADDRESS:
		return json_string(ip_show(value).text);
	case OPTION_TEXT:
	case OPTION_TEXTS:
		return json_null();
	default:
		return list_to_json(option, value);
	}
}

int option_set_json(const struct option_row *option, void *base, const json_t *value, struct error *err)
{
	if (option->kind == OPTION_FLAG && json_is_boolean(value))
		return json_is_true(value) ? set_value(option, base, "", err) : 0;
	if (option->kind != OPTION_FLAG && json_is_string(value))
		return set_value(option, base, json_string_value(value), err);
	if (option->kind == OPTION_FLAG || !json_is_integer(value))
		return fail(err, "usage", NULL, "--%s: the value is of the wrong type", option->name);
	return set_value(option, base, FORMAT("%" JSON_INTEGER_FORMAT, json_integer_value(value)), err);
}

json_t *option_describe(const struct option_row *option)
{
	json_t *words = json_array();

	for (int i = 0; option->words && option->words[i]; i++)
		if (*option->words[i])
			json_array_append_new(words, json_string(option->words[i]));
	return json_pack("{ss so sb ss* ss* ss*}", "name", option->name, "words", words, "list",
			 option->kind == OPTION_WORDS, "value", option->value, "help", option->help, "preset",
			 option->preset);
}
