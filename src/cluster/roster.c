/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the ranks that take part, and the rails, from what each rank says of its host. */
#include "cluster/roster.h"

#include "model/path.h"
#include "model/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *census_from_inventory(const struct inventory *inventory)
{
	json_t *adapters = json_object();
	struct in6_addr address = in6addr_any;

	for (const struct port *port = inventory->ports; port < inventory->ports + inventory->port_count;
	     port++) {
		char name[sizeof((struct rail *)NULL)->device];

		snprintf(name, sizeof name, "%s:%d", port->device, port->number);
		if (port->link != LINK_IP)
			json_object_set_new(adapters, name, json_boolean(port_is_active(port)));
		else if (!ip_is_set(&address) && port_is_active(port) && !ip_is_loopback(&port->address) &&
			 !ip_is_link_local(&port->address))
			address = port->address;
	}
	if (!json_object_size(adapters) && *inventory->provider) {
		char name[32];

		snprintf(name, sizeof name, "fi:%s", inventory->provider);
		json_object_set_new(adapters, name, json_true());
	}
	return json_pack("{ss ss ss so ss}", "host", inventory->host, "machine", inventory->machine,
			 "address", ip_show(&address).text, "adapters", adapters, "driverless",
			 inventory->driverless);
}

/* Adds one to the number at @key, and returns the new number. */
static json_int_t count_up(json_t *counts, const char *key)
{
	json_int_t count = json_integer_value(json_object_get(counts, key)) + 1;

	json_object_set_new(counts, key, json_integer(count));
	return count;
}

/* Two ranks on a host would share its adapter and never cross the fabric, so only the first takes part. */
static void choose_members(struct roster *r, const json_t *censuses)
{
	json_t *hosts = json_object(), *machines = json_object(), *census;
	size_t rank;

	r->one_host = true;
	json_array_foreach(censuses, rank, census)
		r->one_host &=
			strcmp(text_at(census, "host"), text_at(json_array_get(censuses, 0), "host")) == 0;
	json_array_foreach(censuses, rank, census) {
		struct member *member = &r->members[r->size];

		if (count_up(hosts, text_at(census, "host")) > 1 && !r->one_host) {
			r->idle_ranks++;
			continue;
		}
		*member = (struct member){ (int)rank, .census = census };
		TEXT_COPY(member->host, text_at(census, "host"));
		snprintf(member->name, sizeof member->name, r->one_host ? "%s#%zu" : "%s", member->host,
			 rank);
		r->shares_machine |= count_up(machines, text_at(census, "machine")) > 1;
		r->size++;
	}
	json_decref(hosts);
	json_decref(machines);
}

static json_t *adapters_of(const struct member *member)
{
	return json_object_get(member->census, "adapters");
}

static int by_device(const void *a, const void *b)
{
	return strverscmp(((const struct rail *)a)->device, ((const struct rail *)b)->device);
}

/* A port is a rail if at least half of the hosts have it active, so a host that has lost one stands out. */
static void find_rails(struct roster *r)
{
	json_t *counts = json_object(), *active;
	const char *name;

	for (const struct member *member = r->members; member < r->members + r->size; member++)
		json_object_foreach(adapters_of(member), name, active)
			if (json_is_true(active) && count_up(counts, name) == MAX(howmany(r->size, 2), 2) &&
			    r->rail_count < MAX_RAILS) {
				TEXT_COPY(r->rails[r->rail_count].device, name);
				r->rail_count++;
			}
	json_decref(counts);
	qsort(r->rails, r->rail_count, sizeof *r->rails, by_device);
	r->found_rails = r->rail_count;
}

/* With no device named, two hosts that lack adapters would fall back to TCP between themselves. */
static int check_all_or_none(const struct roster *r, struct error *err)
{
	const struct member *with = NULL, *without = NULL;

	for (const struct member *member = r->members + r->size; member-- > r->members;) {
		if (json_object_size(adapters_of(member)) || *text_at(member->census, "driverless"))
			with = member;
		else
			without = member;
	}
	if (!with || !without)
		return 0;
	return fail(err, "no_device", "check 'ibv_devices' there, or test plain TCP with --device fi:tcp",
		    "%s has no RDMA adapter, although %s has one", without->name, with->name);
}

static int choose_rails(struct roster *r, const struct settings *settings, struct error *err)
{
	if (!settings->device && !settings->interface)
		find_rails(r);
	if (r->found_rails)
		return 0;
	r->rail_count = MAX(names_in(settings->device), names_in(settings->interface));
	for (unsigned i = 0; i < r->rail_count; i++) {
		name_at(settings->device, i, r->rails[i].device, sizeof r->rails[i].device);
		name_at(settings->interface, i, r->rails[i].interface, sizeof r->rails[i].interface);
	}
	return settings->device ? 0 : check_all_or_none(r, err);
}

int roster_open(struct roster *r, const json_t *censuses, const struct settings *settings, struct error *err)
{
	*r = (struct roster){ .members = calloc(json_array_size(censuses), sizeof *r->members) };
	if (!r->members)
		return fail_memory(err);
	choose_members(r, censuses);
	if (r->size < 2)
		return fail(err, "usage",
			    "start one on each host; if the launcher did, it belongs to another MPI than "
			    "rdmameter was built with",
			    "cluster needs at least two ranks, and has only one");
	return choose_rails(r, settings, err);
}

void roster_close(struct roster *r)
{
	free(r->members);
	r->members = NULL;
}

static bool is_rail(const struct roster *r, const char *device)
{
	for (unsigned i = 0; i < r->rail_count; i++)
		if (strcmp(r->rails[i].device, device) == 0)
			return true;
	return false;
}

/* A host whose adapters have other names fills the rails that it lacks with them, in order. */
const char *roster_device(const struct roster *r, uint32_t member, unsigned rail)
{
	json_t *adapters = adapters_of(&r->members[member]), *active;
	const char *name;
	unsigned lacking = 0;

	if (!r->found_rails || json_object_get(adapters, r->rails[rail].device))
		return r->rails[rail].device;
	for (unsigned i = 0; i < rail; i++)
		lacking += !json_object_get(adapters, r->rails[i].device);
	json_object_foreach(adapters, name, active)
		if (json_is_true(active) && !is_rail(r, name) && lacking-- == 0)
			return name;
	return r->rails[rail].device;
}
