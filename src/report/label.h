/* SPDX-License-Identifier: BSD-2-Clause */
/* Printable text, cut to fit and passed by value, so that it can be an argument: label_at(row, "op").text */
#pragma once

#include "report/access.h"
#include "util/quantity.h"

#define LABEL_BYTES 1024

struct label {
	char text[LABEL_BYTES];
};

/* As FORMAT(), with room for that many labels. */
#define LABELS_FORMAT(count, ...)                                                                            \
	text_format((char[LABEL_BYTES *(count)]){ 0 }, LABEL_BYTES *(count), __VA_ARGS__)

struct label label_from(const char *text);

/* These take a format and its arguments. sentence() makes a new JSON string, which may be longer. */
#define label_of(...) label_from(LABELS_FORMAT(1, __VA_ARGS__))
#define label_add(label, ...) label_join(label, "", LABELS_FORMAT(1, __VA_ARGS__))
#define sentence(...) text_to_json(LABELS_FORMAT(4, __VA_ARGS__))

/* Adds @word, after @between unless either side is empty. */
void label_join(struct label *label, const char *between, const char *word);

#define label_at(object, key) label_from(text_at(object, key))

/* Any value. An object is key=value words. */
struct label value_label(const json_t *value);

/* The items of an array, with @between them. */
struct label list_label(const json_t *list, const char *between);
