/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses, from both ends' inventories, the pair of ports that a test will use. */
#pragma once

#include "config/settings.h"
#include "host/port.h"

struct path {
	struct port near, far;
	unsigned near_index, far_index; /* in the inventories */
	bool same_machine;
	bool fallback; /* neither end has an adapter, and no device was named */
};

/* Pure: the same inventories give the same path. A failure names the end that it is about. */
int path_choose(struct path *path, const struct inventory *near, const struct inventory *far,
		const struct settings *settings, struct error *err);

enum { MAX_PROBES = 16 };

/* A choice that is made again after each failed probe. Fill in the first part, and leave the rest zero. */
struct path_search {
	const struct inventory *near, *far;
	const struct settings *settings;
	bool connects;	    /* connections are to be timed, which is best done on a port with an address */
	bool needs_address; /* and by no method that works without one */

	unsigned failure_count;
	struct path_failure {
		const struct port *near, *far;
		bool near_at_fault, far_at_fault; /* that port will do with no other either */
		char reason[400];
	} failures[MAX_PROBES];
};

/* path_choose() among the pairs that have not failed. */
int path_search_next(const struct path_search *search, struct path *path, struct error *err);

/* Rules @path out. @at_fault is END_NEAR or END_FAR if one port is to blame, and otherwise -1. */
void path_search_fail(struct path_search *search, const struct path *path, int at_fault, const char *reason);

/* Whether another pair would be left if @path failed. */
bool path_search_has_other(const struct path_search *search, const struct path *path);

/* Adds the warning faster_port to @result for what would have been chosen before @path, had it worked. */
void path_search_warn(const struct path_search *search, const struct path *path, json_t *result);

/*
 * Copies one name of a comma-separated @list to @name, or returns NULL for NULL. A list of one has that name
 * at every place.
 */
const char *name_at(const char *list, unsigned index, char *name, size_t room);

/* path_choose() for the @index'th of the adapters in --device and --peer-device. */
int path_choose_rail(struct path *path, unsigned index, const struct inventory *near,
		     const struct inventory *far, const struct settings *settings, struct error *err);

/* The provider, with any "/DOMAIN", if @device is fi:PROVIDER; otherwise NULL. */
const char *device_provider(const char *device);

/* The length of the prefix that two addresses share. */
int common_bits(const struct in6_addr *a, const struct in6_addr *b);
