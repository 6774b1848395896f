/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses, from both ends' inventories, the pair of ports that a test will use. */
#include "host/path.h"

#include "result/result.h"
#include "util/text.h"

#include <stdio.h>
#include <string.h>

const char *name_at(const char *list, unsigned index, char *name, size_t room)
{
	if (!list)
		return NULL;
	for (; index && strchr(list, ','); index--)
		list = strchr(list, ',') + 1;
	list += strspn(list, " ");
	snprintf(name, room, "%.*s", (int)strcspn(list, ", "), list);
	return name;
}

int path_choose_rail(struct path *path, unsigned index, const struct inventory *near,
		     const struct inventory *far, const struct settings *settings, struct error *err)
{
	unsigned ours = names_in(settings->device), theirs = names_in(settings->peer_device);
	char device[sizeof path->near.device], peer_device[sizeof device];
	struct settings one = *settings;

	one.device = name_at(settings->device, index, device, sizeof device);
	one.peer_device = name_at(settings->peer_device, index, peer_device, sizeof peer_device);
	if (ours > 1 && theirs > 1 && ours != theirs)
		return fail(err, "usage", NULL,
			    "--device and --peer-device name different numbers of adapters");
	if (!device_provider(one.device) != !device_provider(settings->device) ||
	    !device_provider(one.peer_device) != !device_provider(settings->peer_device))
		return fail(err, "usage", NULL, "the adapters of one test must all be verbs, or all fi:");
	return path_choose(path, near, far, &one, err);
}

/* A result calls the device what the user did, or else by its provider. */
static void name_for_libfabric(struct port *port, const char *provider)
{
	if (provider)
		snprintf(port->device, sizeof port->device, "fi:%s", provider);
	else
		port->device[provider_length(port->device)] = '\0';
}

int path_search_next(const struct path_search *search, struct path *path, struct error *err)
{
	struct port_pair best = { 0 };
	struct path_choice c;

	choice_init(&c, search);
	*path = (struct path){ .same_machine = c.same_machine, .fallback = c.fallback };
	if (!c.near_provider != !c.far_provider)
		return fail(err, "usage", NULL, "--device and --peer-device must both be verbs, or both fi:");
	if (filter_check(&c.near, err) || filter_check(&c.far, err) || choice_best_pair(&c, &best, err))
		return -1;
	path->near = *best.near;
	path->far = *best.far;
	path->near_index = best.near - search->near->ports;
	path->far_index = best.far - search->far->ports;
	if (path->near.link != LINK_IP)
		return 0;
	name_for_libfabric(&path->near, c.near_provider);
	name_for_libfabric(&path->far, c.far_provider);
	return settings_check_fabric(search->settings, path->near.device, err);
}

int path_choose(struct path *path, const struct inventory *near, const struct inventory *far,
		const struct settings *settings, struct error *err)
{
	return path_search_next(&(struct path_search){ near, far, settings }, path, err);
}

void path_search_fail(struct path_search *search, const struct path *path, int at_fault, const char *reason)
{
	struct path_failure *failure = &search->failures[search->failure_count++];

	*failure = (struct path_failure){ &search->near->ports[path->near_index],
					  &search->far->ports[path->far_index], at_fault == END_NEAR,
					  at_fault == END_FAR };
	TEXT_COPY(failure->reason, reason);
}

bool path_search_has_other(const struct path_search *search, const struct path *path)
{
	struct path_search after = *search;

	if (port_is_interface(&path->near) || search->failure_count == MAX_PROBES)
		return false;
	path_search_fail(&after, path, -1, "");
	return path_search_next(&after, &(struct path){ 0 }, &(struct error){ 0 }) == 0;
}
