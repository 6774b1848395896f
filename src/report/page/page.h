/* SPDX-License-Identifier: BSD-2-Clause */
/* Results as one web page that needs no other file, no network and no script. */
#pragma once

#include "report/ranking.h"
#include "report/read.h"

#include <stdio.h>

struct page_content {
	const struct sources *sources;
	const json_t *comparison; /* of the two sources, or NULL */
};

/* @content is a struct page_content, as file_save() passes it. Returns 0 or -1. */
int page_write(FILE *out, const void *content);

/* Between the files of this folder. */

enum { PAGE_COLOURS = 8 };

/* The repeats of one row of one file. */
struct item {
	size_t file;
	const json_t *result, *rows, *row; /* @row is the first of @rows */
};

struct page {
	FILE *out;
	const json_t *results;
	size_t file_count;
	const char *file_names[SOURCES_MAX];
	struct item *items;
	size_t item_count;
};

#define for_each_item(item, page)                                                                            \
	for (const struct item *(item) = (page)->items; (item) < (page)->items + (page)->item_count; (item)++)

/* Whether the text at @key of its row is @value. */
bool item_is(const struct item *item, const char *key, const char *value);

/* Which colour is which file, if there are several. */
void page_file_legend(const struct page *page);

/* The parts, in their order. */
void page_verdict(const struct page *page, const json_t *comparison, const struct ranking *ranking);
void page_headlines(const struct page *page);
void page_clusters(const struct page *page);
void page_charts(const struct page *page);
void page_calls(const struct page *page); /* these two are among the charts */
void page_steps(const struct page *page);
void page_details(const struct page *page);
