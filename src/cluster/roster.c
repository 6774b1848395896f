/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the ranks that take part, and the rails, from what each rank says of its host. */
#include "cluster/roster.h"

#include "host/path.h"
#include "host/process.h"
#include "result/result.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Why @port cannot be used, or "". */
static const char *fault_of(const struct port *port)
{
	if (*port->unusable)
		return port->unusable;
	if (!port_is_active(port))
		return "is not active";
	return port->link != LINK_IP && port->gid_index < 0 ? "has no GID in this network namespace" : "";
}

static json_t *facts_of(const struct port *port)
{
	char link[32] = "Ethernet";

	if (*port->adapter)
		snprintf(link, sizeof link, "%.*s", (int)strcspn(port->device, "/"), port->device);
	else if (port->link == LINK_IB)
		TEXT_COPY(link, "InfiniBand");
	return json_pack("{ss sf ss}", "link", link, "gbps", port->gbps, "fault", fault_of(port));
}

json_t *host_info_from_inventory(const struct inventory *inventory)
{
	json_t *adapters = json_object(), *facts = json_object();
	struct in6_addr address = in6addr_any;

	for_each_port(port, inventory) {
		if (!port_is_interface(port)) {
			json_object_set_new(adapters, port_name(port).text, json_boolean(!*fault_of(port)));
			json_object_set_new(facts, port_name(port).text, facts_of(port));
		} else if (!ip_is_set(&address) && port_is_active(port) && !ip_is_loopback(&port->address) &&
			   !ip_is_link_local(&port->address)) {
			address = port->address;
		}
	}
	return json_pack("{ss ss ss so so ss}", "host", inventory->host, "machine", inventory->machine,
			 "address", ip_show(&address).text, "adapters", adapters, "facts", facts,
			 "driverless", inventory->driverless);
}

/* Adds one to the number at @key, and returns the new number. */
static json_int_t count_up(json_t *counts, const char *key)
{
	json_int_t count = json_integer_value(json_object_get(counts, key)) + 1;

	json_object_set_new(counts, key, json_integer(count));
	return count;
}

/* Two ranks on a host would share its adapter and never cross the fabric, so only the first takes part. */
static void choose_members(struct roster *r, const json_t *host_infos)
{
	json_t *hosts = json_object(), *machines = json_object(), *host_info;
	size_t rank;

	r->one_host = true;
	json_array_foreach(host_infos, rank, host_info)
		r->one_host &= strcmp(text_at(host_info, "host"),
				      text_at(json_array_get(host_infos, 0), "host")) == 0;
	json_array_foreach(host_infos, rank, host_info) {
		struct member *member = &r->members[r->size];

		if (count_up(hosts, text_at(host_info, "host")) > 1 && !r->one_host) {
			r->idle_ranks++;
			continue;
		}
		*member = (struct member){ (int)rank, .host_info = host_info };
		TEXT_COPY(member->host, text_at(host_info, "host"));
		snprintf(member->name, sizeof member->name, r->one_host ? "%s#%zu" : "%s", member->host,
			 rank);
		r->shares_machine |= count_up(machines, text_at(host_info, "machine")) > 1;
		r->size++;
	}
	json_decref(hosts);
	json_decref(machines);
}

static json_t *adapters_of(const struct member *member)
{
	return json_object_get(member->host_info, "adapters");
}

static int by_device(const void *a, const void *b)
{
	return strverscmp(((const struct roster_rail *)a)->device, ((const struct roster_rail *)b)->device);
}

static const json_t *facts_at(const struct member *member, const char *name)
{
	return json_object_get(json_object_get(member->host_info, "facts"), name);
}

static struct port_kind kind_of(const struct member *member, const char *name)
{
	return (struct port_kind){ text_at(facts_at(member, name), "link"),
				   number_at(facts_at(member, name), "gbps") };
}

static bool is_of_kind(const struct member *member, const char *name, struct port_kind kind)
{
	struct port_kind own = kind_of(member, name);

	return strcmp(own.link, kind.link) == 0 && own.gbps >= kind.gbps;
}

/* In the order of a pair's own choice. */
static bool outranks(struct port_kind a, struct port_kind b)
{
	struct port first = { .gbps = a.gbps }, second = { .gbps = b.gbps };

	TEXT_COPY(first.adapter, device_provider(a.link) ?: "");
	TEXT_COPY(second.adapter, device_provider(b.link) ?: "");
	return port_outranks(&first, &second);
}

static json_int_t quorum(const struct roster *r)
{
	return MAX(howmany(r->size, 2), 2);
}

/* How many active ports are of @kind in all; 0 if too few hosts have one. */
static size_t count_ports(const struct roster *r, struct port_kind kind)
{
	size_t ports = 0;
	json_int_t hosts = 0;
	const char *name;
	json_t *active;

	for (const struct member *member = r->members; member < r->members + r->size; member++) {
		size_t before = ports;

		json_object_foreach(adapters_of(member), name, active)
			ports += json_is_true(active) && is_of_kind(member, name, kind);
		hosts += ports > before;
	}
	return hosts >= quorum(r) ? ports : 0;
}

/* Of two kinds with one rate, the fabric is the one with more ports, or else not Ethernet. */
static void find_kind(struct roster *r, bool needs_verbs)
{
	json_t *seen = json_object(), *active;
	const char *name;
	size_t most = 0;

	for (const struct member *member = r->members; member < r->members + r->size; member++) {
		json_object_foreach(adapters_of(member), name, active) {
			struct port_kind kind = kind_of(member, name);
			char key[64];

			snprintf(key, sizeof key, "%s %g", kind.link, kind.gbps);
			if (count_up(seen, key) > 1 || (needs_verbs && device_provider(kind.link)))
				continue;
			size_t ports = count_ports(r, kind);

			if (!ports || (most && outranks(r->kind, kind)))
				continue;
			if (!most || outranks(kind, r->kind) || ports > most ||
			    (ports == most && strcmp(r->kind.link, "Ethernet") == 0)) {
				r->kind = kind;
				most = ports;
			}
		}
	}
	json_decref(seen);
}

/*
 * A port is a rail if at least half of the hosts have it active and at the kind's rate, so a host that has
 * lost one, or has a slow one, stands out.
 */
static void find_rails(struct roster *r)
{
	json_t *up = json_object(), *fast = json_object(), *value;
	size_t count = 0;
	const char *name;

	for (const struct member *member = r->members; member < r->members + r->size; member++) {
		json_object_foreach(adapters_of(member), name, value) {
			if (json_is_true(value))
				count_up(up, name);
			if (json_is_true(value) && is_of_kind(member, name, r->kind))
				count_up(fast, name);
		}
	}
	struct roster_rail *found = memory_or_leave(calloc(json_object_size(fast) + 1, sizeof *found));
	json_object_foreach(fast, name, value) {
		if (json_integer_value(value) >= howmany(r->size, 2) &&
		    json_integer_value(json_object_get(up, name)) >= quorum(r)) {
			TEXT_COPY(found[count].device, name);
			count++;
		}
	}
	qsort(found, count, sizeof *found, by_device);
	r->rail_count = MIN(count, MAX_FOUND_RAILS);
	memcpy(r->rails, found, r->rail_count * sizeof *found);
	r->found_rails = r->rail_count;
	free(found);
	json_decref(up);
	json_decref(fast);
}

/* With no device named, two hosts that lack adapters would fall back to TCP between themselves. */
static int check_all_or_none(const struct roster *r, struct error *err)
{
	const struct member *with = NULL, *without = NULL;

	for (const struct member *member = r->members + r->size; member-- > r->members;) {
		if (json_object_size(adapters_of(member)) || *text_at(member->host_info, "driverless"))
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
		find_kind(r, settings_check_fabric(settings, "libfabric", &(struct error){ 0 }));
	if (r->kind.link)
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

int roster_open(struct roster *r, const json_t *host_infos, const struct settings *settings,
		struct error *err)
{
	*r = (struct roster){ .members = calloc(json_array_size(host_infos), sizeof *r->members) };
	if (!r->members)
		return fail_memory(err);
	choose_members(r, host_infos);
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

/* A host whose adapters have other names fills the rails that it lacks with those of the kind, in order. */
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
		if (json_is_true(active) && is_of_kind(&r->members[member], name, r->kind) &&
		    !is_rail(r, name) && lacking-- == 0)
			return name;
	return r->rails[rail].device;
}

static bool is_used(const struct roster *r, uint32_t member, const char *name)
{
	for (unsigned rail = 0; rail < r->rail_count; rail++)
		if (strcmp(roster_device(r, member, rail), name) == 0)
			return true;
	return false;
}

/* Adds "mlx5_8:1 (100 Gb/s; a slower kind)" to the list in @text, as @member has it. */
static void append_unused(const struct roster *r, const struct member *member, const char *name, char *text,
			  size_t room)
{
	const char *fault = text_at(facts_at(member, name), "fault");
	struct port_kind kind = kind_of(member, name);

	text_append(text, room, "%s%s (", *text ? ", " : "", name);
	if (kind.gbps)
		text_append(text, room, "%g Gb/s, ", kind.gbps);
	if (*fault)
		text_append(text, room, "%s on %s)", fault, member->name);
	else if (!count_ports(r, kind))
		text_append(text, room, "too few hosts have one)");
	else if (!is_of_kind(member, name, r->kind))
		text_append(text, room, "%s)", kind.link);
	else if (r->rail_count == MAX_FOUND_RAILS)
		text_append(text, room, "past the limit of %d rails)", MAX_FOUND_RAILS);
	else
		text_append(text, room, "too few hosts have it)");
}

void roster_warn(const struct roster *r, json_t *result)
{
	char faster[800] = "", others[800] = "";
	json_t *seen = json_object(), *active;
	const char *name;

	for (uint32_t i = 0; r->found_rails && i < r->size; i++) {
		const struct member *member = &r->members[i];

		json_object_foreach(adapters_of(member), name, active)
			if (!is_used(r, i, name) && count_up(seen, name) == 1)
				append_unused(r, member, name,
					      outranks(kind_of(member, name), r->kind) ? faster : others,
					      sizeof others);
	}
	json_decref(seen);
	if (*faster)
		result_warn_of(result, "faster_port",
			       "run 'rdmameter doctor' there, or name the rails with --device",
			       "the rails have %g Gb/s, and faster ports are left out: %s", r->kind.gbps,
			       faster);
	if (*others)
		result_warn_of(result, "ports_left_out", "to measure those, name them with --device",
			       "the rails are the %s ports of %g Gb/s; left out: %s", r->kind.link,
			       r->kind.gbps, others);
}
