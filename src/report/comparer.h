/* SPDX-License-Identifier: BSD-2-Clause */
/* Between the files that make a comparison. */
#pragma once

#include "report/compare.h"
#include "report/noise.h"
#include "report/text.h"

/* How much worse a figure may be, unseen in its noise, and still pass. */
#define LARGE_LOSS_PERCENT 25.0

/* One figure of a row, or of one host's part in a row. */
struct change {
	const json_t *row;
	const struct figure *figure;
	char host[160]; /* empty for the whole row */
	struct sample sides[2];
	bool starved[2];
	struct difference difference;
	double doubt_percent; /* if set: the noise may be any size, but a centre worse than this is not judged
			       */
};

struct comparer {
	const struct criteria *criteria;
	const struct sources *sources;
	const json_t *results[2];
	json_t *document;
	json_t *pairs; /* each is the old and the new repeats of a row */
	struct change *changes;
	size_t count, room;
	bool out_of_memory;
};

/* change.c */

/* Fills one side of @change from the whole ones among @rows. Returns whether any has the figure. */
bool change_take_rows(struct comparer *c, struct change *change, int side, const json_t *rows);

/* Keeps a copy, to be judged with all the others. */
void change_add(struct comparer *c, const struct change *change);
void changes_judge(struct comparer *c);

PRINTF(2, 3) void comparer_regression(const struct comparer *c, const char *format, ...);

/* hosts.c */

/* Adds the changes of each host of a cluster or a folder. Gives @whole the noise of a cluster's links. */
void hosts_compare(struct comparer *c, const json_t *pair, struct change *whole);

/* findings.c */

void findings_compare(const struct comparer *c);

/* differences.c: a new array of what differs between the ends, and between the settings of @pairs. */

json_t *differences_list(const json_t *old, const json_t *new, const json_t *pairs);
