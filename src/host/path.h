/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses, from both ends' inventories, the pair of ports that a test will use. */
#pragma once

#include "host/path_choice.h"

struct path {
	struct port near, far;
	unsigned near_index, far_index; /* in the inventories */
	bool same_machine;
	bool fallback; /* neither end has an adapter, and no device was named */
};

/* Pure: the same inventories give the same path. A failure names the end that it is about. */
int path_choose(struct path *path, const struct inventory *near, const struct inventory *far,
		const struct settings *settings, struct error *err);

/* path_choose() among the pairs that have not failed. */
int path_search_next(const struct path_search *search, struct path *path, struct error *err);

/* Rules @path out. @at_fault is END_NEAR or END_FAR if one port is to blame, and otherwise -1. */
void path_search_fail(struct path_search *search, const struct path *path, int at_fault, const char *reason);

/* Whether another pair would be left if @path failed. */
bool path_search_has_other(const struct path_search *search, const struct path *path);

/*
 * Copies one name of a comma-separated @list to @name, or returns NULL for NULL. A list of one has that name
 * at every place.
 */
const char *name_at(const char *list, unsigned index, char *name, size_t room);

/* path_choose() for the @index'th of the adapters in --device and --peer-device. */
int path_choose_rail(struct path *path, unsigned index, const struct inventory *near,
		     const struct inventory *far, const struct settings *settings, struct error *err);
