/* SPDX-License-Identifier: BSD-2-Clause */
/* The options that lat and bw can sweep, and the combinations of their values. */
#include "config/grid.h"

#include "util/text.h"

const char *const grid_keys[GRID_AXES + 1] = { "qp_type", "post_api", "mtu",   "threads",
					       "queues",  "depth",    "batch", "inline" };

static const struct option_row *axis_option(unsigned axis)
{
	return settings_option(grid_keys[axis]);
}

/* The same option, for a struct list. */
static struct option_row axis_as_list(unsigned axis)
{
	struct option_row option = *axis_option(axis);

	option.kind = option.kind == OPTION_WORD ? OPTION_WORDS : OPTION_NUMBERS;
	option.offset = 0;
	option.flags |= OPTION_DOUBLES;
	return option;
}

static void put_value(struct settings *settings, unsigned axis, uint64_t value)
{
	const struct option_row *option = axis_option(axis);
	void *field = (char *)settings + option->offset;

	if (option->kind == OPTION_WORD)
		*(int *)field = (int)value;
	else
		*(uint64_t *)field = value;
}

bool grid_takes(const struct option_row *option)
{
	return text_find(grid_keys, option->name) >= 0;
}

int grid_set(struct grid *grid, const struct option_row *option, struct settings *settings, const char *text,
	     struct error *err)
{
	int axis = text_find(grid_keys, option->name);
	struct option_row as_list = axis_as_list(axis);

	if (option_set(&as_list, &grid->axes[axis], text, err))
		return -1;
	for (unsigned i = 0; axis == AXIS_MTU && i < grid->axes[axis].count; i++)
		if (!powerof2(grid->axes[axis].item[i]))
			return fail(err, "usage", NULL, "--mtu must be 256, 512, 1024, 2048 or 4096");
	put_value(settings, axis, grid->axes[axis].item[0]);
	return 0;
}

double grid_size(const struct grid *grid)
{
	double size = 1;

	for (unsigned axis = 0; axis < GRID_AXES; axis++)
		size *= MAX(grid->axes[axis].count, 1);
	return size;
}

/* The most threads, the least MTU, and otherwise a value that is not the default, and so may need verbs. */
void grid_set_widest(const struct grid *grid, struct settings *settings)
{
	for (unsigned axis = 0; axis < GRID_AXES; axis++) {
		const struct list *values = &grid->axes[axis];
		uint64_t widest = values->item[0];

		for (unsigned i = 1; i < values->count; i++)
			widest = axis == AXIS_MTU ? MIN(widest, values->item[i])
						  : MAX(widest, values->item[i]);
		if (values->count > 1)
			put_value(settings, axis, widest);
	}
}

void grid_apply(const struct grid *grid, uint64_t point, struct settings *settings)
{
	for (unsigned axis = GRID_AXES; axis--;) {
		const struct list *values = &grid->axes[axis];

		if (values->count < 2)
			continue;
		put_value(settings, axis, values->item[point % values->count]);
		point /= values->count;
	}
}

json_t *grid_values_to_json(const struct grid *grid, const struct settings *settings)
{
	json_t *json = grid_size(grid) > 1 ? json_object() : NULL;

	for (unsigned axis = 0; axis < GRID_AXES; axis++)
		if (grid->axes[axis].count > 1)
			json_object_set_new(json, grid_keys[axis],
					    option_to_json(axis_option(axis), settings));
	return json;
}

json_t *grid_to_json(const struct grid *grid)
{
	json_t *json = grid_size(grid) > 1 ? json_object() : NULL;

	for (unsigned axis = 0; axis < GRID_AXES; axis++) {
		struct option_row as_list = axis_as_list(axis);

		if (grid->axes[axis].count > 1)
			json_object_set_new(json, grid_keys[axis],
					    option_to_json(&as_list, &grid->axes[axis]));
	}
	return json;
}

int grid_from_json(struct grid *grid, json_t *json, struct error *err)
{
	const char *key;
	json_t *values;

	*grid = (struct grid){ 0 };
	json_object_foreach(json, key, values) {
		int axis = text_find(grid_keys, key);

		if (axis < 0)
			return fail(err, "refused", "upgrade the server", "this server cannot sweep '%.40s'",
				    key);
		struct option_row as_list = axis_as_list(axis);

		if (option_set_json(&as_list, &grid->axes[axis], values, err))
			return -1;
	}
	return 0;
}
