/* SPDX-License-Identifier: BSD-2-Clause */
/* The figures that a row may have. Thresholds, comparisons, pages and metrics all work from this table. */
#pragma once

#include "report/access.h"
#include "util/quantity.h"

enum figure_unit { MEASURE_GBPS, MEASURE_MPPS, MEASURE_NS, MEASURE_RATE, MEASURE_COUNT, MEASURE_RATIO };

/* For each figure_unit: how it is shown, typed and exported. */
struct unit_facts {
	struct shown (*show)(double);
	double in_base_units; /* bytes, messages and seconds */
	enum unit typed;
	const char *example;
};

extern const struct unit_facts figure_units[];

struct figure {
	const char *name;  /* as it is typed */
	const char *key;   /* in a row, or in its latency_ns */
	const char *title; /* for a person; it may be typed too */
	enum figure_unit measure;
	bool in_latency;
	bool higher_is_better;
	bool is_main;	    /* the figure that one quotes for its row */
	bool is_tail;	    /* a few samples decide it, so it varies widely between runs */
	const char *tests;  /* whose rows have it, with a space on both sides of each; NULL for all */
	const char *metric; /* for Prometheus */
};

/* Ends with an empty one. */
extern const struct figure figures[];

#define for_each_figure(each) for (const struct figure *(each) = figures; (each)->name; (each)++)

/* By its name, key or title, in any letter case; or NULL. */
const struct figure *figure_named(const char *word);

/* The same for a word that a user gave to @option. Returns NULL with @err set. */
const struct figure *figure_asked(const char *option, const char *word, struct error *err);

static inline bool figure_is(const struct figure *figure, const char *name)
{
	return strcmp(figure->name, name) == 0;
}

bool figure_is_of(const struct figure *figure, const char *test);

/* Whether we give it in every whole row like @row. perftest may not. */
bool figure_is_always_in(const struct figure *figure, const json_t *row);

const json_t *figure_json(const struct figure *figure, const json_t *row);

/* NAN if @row does not have it. Every row that ran has "failed": 1 if it failed and keeps no count. */
double figure_in(const struct figure *figure, const json_t *row);

/* With its unit; "-" for NAN. */
struct shown figure_show(const struct figure *figure, double value);
