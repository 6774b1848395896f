/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses, from both ends' inventories, the pair of ports that a test will use. */
#pragma once

#include "model/port.h"
#include "model/settings.h"

struct path {
	struct port near, far;
	unsigned far_index; /* in the far end's inventory */
	bool same_machine;
	bool fallback; /* neither end has an adapter, and no device was named */
};

/* Pure: the same inventories give the same path. A failure names the end that it is about. */
int path_choose(struct path *path, const struct inventory *near, const struct inventory *far,
		const struct settings *settings, struct error *err);

/* How many names a list with commas has; one for NULL. */
unsigned names_in(const char *list);

/* Copies one of them to @name, or returns NULL for NULL. A list of one has that name at every place. */
const char *name_at(const char *list, unsigned index, char *name, size_t room);

/* How many adapters --device or --peer-device names; at least one. */
unsigned rails_named(const struct settings *settings);

/* path_choose() for the @index'th of them. */
int path_choose_rail(struct path *path, unsigned index, const struct inventory *near,
		     const struct inventory *far, const struct settings *settings, struct error *err);

/* The provider, with any "/DOMAIN", if @device is fi:PROVIDER; otherwise NULL. */
const char *device_provider(const char *device);
