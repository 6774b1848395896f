/* SPDX-License-Identifier: BSD-2-Clause */
/* The options that lat and bw can sweep, and the combinations of their values. */
#pragma once

#include "config/settings.h"

enum {
	AXIS_QP_TYPE,
	AXIS_POST_API,
	AXIS_MTU,
	AXIS_THREADS,
	AXIS_QUEUES,
	AXIS_DEPTH,
	AXIS_BATCH,
	AXIS_INLINE,
	GRID_AXES
};

/* As in a row's params. It ends with NULL. */
extern const char *const grid_keys[];

/* The values given for each of those options. One that is swept has more than one. */
struct grid {
	struct list axes[GRID_AXES];
};

bool grid_takes(const struct option_row *option);

/* As option_set(), for an option that it takes, whose @text may be a list or a range. */
int grid_set(struct grid *grid, const struct option_row *option, struct settings *settings, const char *text,
	     struct error *err);

/* How many combinations there are. It may be far beyond what can be run. */
double grid_size(const struct grid *grid);

/* Gives @settings what the ports and CPUs are chosen by, which must serve every combination. */
void grid_set_widest(const struct grid *grid, struct settings *settings);

/* Gives @settings the @point'th combination. The last axis changes fastest. */
void grid_apply(const struct grid *grid, uint64_t point, struct settings *settings);

/* The values that @settings has for the swept options, keyed as in a row's params; NULL if none is swept. */
json_t *grid_values_to_json(const struct grid *grid, const struct settings *settings);

/* The lists themselves, for the far end; NULL if none is swept. */
json_t *grid_to_json(const struct grid *grid);
int grid_from_json(struct grid *grid, json_t *json, struct error *err);
