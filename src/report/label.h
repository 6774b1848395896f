/* SPDX-License-Identifier: BSD-2-Clause */
/* Printable text, cut to fit and passed by value, so that it can be an argument: label_at(row, "op").text */
#pragma once

#include "report/access.h"
#include "util/quantity.h"

struct label {
	char text[1024];
};

PRINTF(1, 2) struct label label_of(const char *format, ...);
PRINTF(2, 3) void label_add(struct label *label, const char *format, ...);

/* Adds @word, after @between unless either side is empty. */
void label_join(struct label *label, const char *between, const char *word);

/* The string at @key. */
struct label label_at(const json_t *object, const char *key);

/* Any value. An object is key=value words. */
struct label value_label(const json_t *value);

/* The items of an array, with @between them. */
struct label list_label(const json_t *list, const char *between);

/* A new JSON string, with room for several labels. */
PRINTF(1, 2) json_t *sentence(const char *format, ...);
