/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An option is described once. Its row feeds the parser, the range check, --help, the manual,
 * completion, the message to the peer and a result's params. A table is an array of rows that ends
 * with an empty one.
 */
#pragma once

#include "util/error.h"
#include "util/quantity.h"

enum { LIST_MAX = 256 };

struct list {
	unsigned count;
	uint64_t item[LIST_MAX];
};

/* An amount of work, as operations or as time. The one that was not given is UNSET. */
struct amount {
	uint64_t count, ns;
};

enum option_kind {
	OPTION_FLAG,	/* bool */
	OPTION_NUMBER,	/* uint64_t; UNSET if it has no preset */
	OPTION_WORD,	/* an enum: the word's index. An empty word keeps a place */
	OPTION_TEXT,	/* const char *, borrowed */
	OPTION_TEXTS,	/* struct texts: one more each time it is given */
	OPTION_NUMBERS, /* struct list: 1,5 or 2..8, which for bytes is the powers of two between */
	OPTION_WORDS,	/* struct list of indexes; "all" names them all */
	OPTION_SERIES,	/* the same, where order counts and a word may come again */
	OPTION_AMOUNT,	/* struct amount */
	OPTION_ADDRESS, /* struct in6_addr */
	OPTION_WEIGHED, /* struct list of VALUE:WEIGHT, each in one item */
};

#define WEIGHED_VALUE(item) ((item) >> 16)
#define WEIGHT_OF(item) ((uint16_t)(item))

struct texts {
	unsigned count;
	const char *item[LIST_MAX];
};

enum option_flag {
	OPTION_TRAVELS = 1 << 0, /* the far end needs it. Never for text: a peer may not name a file */
	OPTION_PARAM = 1 << 1,	 /* it defines the workload, so rows that differ in it are not comparable */
	OPTION_VERBS = 1 << 2,	 /* it has no meaning on libfabric */

	/* The commands that take only some rows of a table take those with their flag. */
	OPTION_CONNECT = 1 << 3,
	OPTION_DOCTOR = 1 << 4,
	OPTION_REGISTER = 1 << 5,
	OPTION_CLUSTER = 1 << 6,

	OPTION_DOUBLES = 1 << 15, /* a range is the powers of two between its ends, as for bytes */
};

struct option_row {
	const char *name;
	enum option_kind kind;
	size_t offset;
	enum unit unit;
	uint64_t min, max;
	const char *const *words; /* NULL-terminated */
	const char *preset;	  /* the default, as it would be typed */
	unsigned flags;
	const char *value; /* what --help calls the value */
	const char *help;
};

#define for_each_option(option, table)                                                                       \
	for (const struct option_row *(option) = (table); (option)->name; (option)++)

/* Gives every option of @table its default in the struct at @base. */
void options_preset(const struct option_row *table, void *base);

const struct option_row *option_find(const struct option_row *table, const char *name);

/* Parses and checks @text, which a flag ignores. Fails with code "usage", leaving the old value. */
int option_set(const struct option_row *option, void *base, const char *text, struct error *err);

bool option_is_default(const struct option_row *option, const void *base);

/* The value as JSON, in a form that option_set_json() takes. Not for text. */
json_t *option_to_json(const struct option_row *option, const void *base);
int option_set_json(const struct option_row *option, void *base, const json_t *value, struct error *err);

/* The row itself, for the manual: name, words, whether it takes a list, and any value, help and preset. */
json_t *option_describe(const struct option_row *option);
