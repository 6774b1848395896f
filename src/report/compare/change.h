/* SPDX-License-Identifier: BSD-2-Clause */
/* A comparison while it is made, and the changes that it judges. */
#pragma once

#include "report/label.h"
#include "report/noise.h"
#include "report/read/sources.h"

enum { OLD, NEW };

/* How much worse a figure may be, unseen in its noise, and still pass. */
#define LARGE_LOSS_PERCENT 25.0

struct criteria {
	double threshold_percent, tail_threshold_percent;
	const json_t *figures;	  /* an object whose keys name those to judge; empty for the usual ones */
	const struct texts *only; /* rows must answer to the words of one of these, if there are any */
};

/* One figure of a row, or of one host's part in a row. */
struct change {
	const json_t *row;
	const struct figure *figure;
	char host[160]; /* empty for the whole row */
	struct sample sides[2];
	bool starved[2];
	bool may_drift; /* the noise is from within two single runs, and misses what moved a whole run */
	struct difference difference;
	double doubt_percent; /* if set, the noise may be any size, but a worse centre is not judged */
};

struct comparer {
	const struct criteria *criteria;
	const struct sources *sources;
	const json_t *results[2];
	json_t *document;
	json_t *pairs; /* each is the old and the new repeats of a row */
	struct change *changes;
	size_t count, room;
};

/*
 * Fills both sides of @change, and their difference, from the whole ones among the rows. Returns whether both
 * have the figure. If only the old ones do, or they lack one that was asked for, that is recorded as not
 * judged.
 */
bool change_measure(const struct comparer *c, struct change *change, const json_t *olds, const json_t *news);

/* Keeps a copy, to be judged with all the others. */
void change_add(struct comparer *c, const struct change *change);
void changes_judge(const struct comparer *c);

/* Each takes over @message. The remedy is to measure @row, which may be NULL, again as @side did. */
void comparer_regression(const struct comparer *c, json_t *message);
void comparer_not_judged(const struct comparer *c, const char *code, int side, const json_t *row,
			 json_t *message);
