/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of the page, and what they draw from. */
#pragma once

#include "report/ranking.h"
#include "report/read/sources.h"

enum { PAGE_COLOURS = 8 };

/* The repeats of one row of one file. */
struct page_item {
	size_t file;
	const json_t *result, *rows, *row; /* @row is the first of @rows */
};

struct page {
	FILE *out;
	const json_t *results;
	size_t file_count;
	const char *file_names[SOURCES_MAX];
	struct page_item *items;
	size_t item_count;
};

#define for_each_item(item, page)                                                                            \
	for (const struct page_item *(item) = (page)->items; (item) < (page)->items + (page)->item_count;    \
	     (item)++)

/* In their order on the page. */
void page_verdict(const struct page *page, const json_t *comparison, const struct ranking *ranking);
void page_headlines(const struct page *page);
void page_clusters(const struct page *page);
void page_traffic(const struct page *page);
void page_charts(const struct page *page);
void page_details(const struct page *page);

/* Among the charts. */
void page_connections(const struct page *page);
void page_calls(const struct page *page, const char *kind, const char *title);
void page_message_sizes(const struct page *page);
