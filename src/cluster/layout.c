/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the ranks that take part, and the rails, from what each rank says of its host. */
#include "cluster/layout.h"

#include "host/path.h"
#include "host/process.h"
#include "result/result.h"
#include "util/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Adds one to the number at @key, and returns the new number. */
static json_int_t count_up(json_t *counts, const char *key)
{
	json_int_t count = integer_at(counts, key) + 1;

	json_object_set_new(counts, key, json_integer(count));
	return count;
}

#define for_each_host(host, layout)                                                                          \
	for (const struct cluster_host *host = (layout)->hosts; host < (layout)->hosts + (layout)->size;     \
	     host++)

/* Machines may have the same name, and containers with names of their own may share a machine. */
#define HOST_KEY(json) FORMAT("%s %s", text_at(json, "machine"), text_at(json, "host"))

/*
 * Two ranks on a host would share its adapter and never cross the fabric, so only the first takes part. One
 * that "only_leads" is on the host where the command was typed.
 */
static void choose_hosts(struct cluster_layout *layout, const json_t *host_infos)
{
	json_auto_t *ranks = json_object(), *names = json_object(), *machines = json_object();
	json_auto_t *chosen = json_object();
	json_t *json;
	size_t rank, leaders = 0;

	json_array_foreach(host_infos, rank, json)
		if (!flag_at(json, "only_leads") && count_up(ranks, HOST_KEY(json)) == 1)
			count_up(names, text_at(json, "host"));
	layout->one_host = json_object_size(ranks) == 1;
	json_array_foreach(host_infos, rank, json) {
		leaders += flag_at(json, "only_leads");
		if (flag_at(json, "only_leads") ||
		    (count_up(chosen, HOST_KEY(json)) > 1 && !layout->one_host))
			continue;
		struct cluster_host *host = &layout->hosts[layout->size++];
		bool ambiguous = layout->one_host || integer_at(names, text_at(json, "host")) > 1;

		host->rank = (int)rank;
		host_info_from_json(&host->info, json);
		snprintf(host->name, sizeof host->name, ambiguous ? "%s#%zu" : "%s", host->info.host, rank);
		layout->shares_machine |= count_up(machines, host->info.machine) > 1;
	}
	layout->idle_ranks = json_array_size(host_infos) - leaders - layout->size;
}

static int by_device(const void *a, const void *b)
{
	return strverscmp(((const struct cluster_rail *)a)->device, ((const struct cluster_rail *)b)->device);
}

static bool is_of_kind(const struct host_port *port, const struct port_kind *kind)
{
	return strcmp(port->kind.link, kind->link) == 0 && port->kind.gbps >= kind->gbps;
}

/* In the order of a pair's own choice. */
static bool outranks(const struct port_kind *a, const struct port_kind *b)
{
	struct port first = { .gbps = a->gbps }, second = { .gbps = b->gbps };

	TEXT_COPY(first.adapter, device_provider(a->link) ?: "");
	TEXT_COPY(second.adapter, device_provider(b->link) ?: "");
	return port_outranks(&first, &second);
}

static json_int_t quorum(const struct cluster_layout *layout)
{
	return MAX(howmany(layout->size, 2), 2);
}

/* How many usable ports are of @kind in all; 0 if too few hosts have one. */
static size_t count_ports(const struct cluster_layout *layout, const struct port_kind *kind)
{
	size_t ports = 0;
	json_int_t hosts = 0;

	for_each_host(host, layout) {
		size_t before = ports;

		for_each_host_port(port, &host->info)
			ports += port->usable && is_of_kind(port, kind);
		hosts += ports > before;
	}
	return hosts >= quorum(layout) ? ports : 0;
}

/*
 * Returns whether there is one. Of two kinds with one rate, the fabric is the one with more ports, or else
 * not Ethernet. With a @link, it is of that.
 */
static bool find_kind(struct cluster_layout *layout, const char *link, bool needs_verbs)
{
	json_auto_t *seen = json_object();
	size_t most = 0;

	for_each_host(host, layout) {
		for_each_host_port(port, &host->info) {
			const struct port_kind *kind = &port->kind;

			if (count_up(seen, FORMAT("%s %g", kind->link, kind->gbps)) > 1 ||
			    (needs_verbs && device_provider(kind->link)) ||
			    (link && strcmp(link, kind->link) != 0))
				continue;
			size_t ports = count_ports(layout, kind);

			if (!ports || (most && outranks(&layout->kind, kind)))
				continue;
			if (!most || outranks(kind, &layout->kind) || ports > most ||
			    (ports == most && strcmp(layout->kind.link, "Ethernet") == 0)) {
				layout->kind = *kind;
				most = ports;
			}
		}
	}
	return most;
}

/*
 * A port is a rail if at least half of the hosts have it active and at the kind's rate, so a host that has
 * lost one, or has a slow one, stands out.
 */
static void find_rails(struct cluster_layout *layout)
{
	json_auto_t *up = json_object(), *fast = json_object();
	size_t count = 0;
	const char *name;
	json_t *hosts;

	for_each_host(host, layout) {
		for_each_host_port(port, &host->info) {
			if (port->usable)
				count_up(up, port->name);
			if (port->usable && is_of_kind(port, &layout->kind))
				count_up(fast, port->name);
		}
	}
	struct cluster_rail *found = new_array(json_object_size(fast), struct cluster_rail);

	json_object_foreach(fast, name, hosts)
		if (json_integer_value(hosts) >= howmany(layout->size, 2) &&
		    integer_at(up, name) >= quorum(layout))
			text_copy(found[count++].device, sizeof found->device, name);
	qsort(found, count, sizeof *found, by_device);
	layout->rail_count = MIN(count, MAX_FOUND_RAILS);
	memcpy(layout->rails, found, layout->rail_count * sizeof *found);
	layout->found_rails = layout->rail_count;
	free(found);
}

/* With no device named, two hosts that lack adapters would fall back to TCP between themselves. */
static int check_all_or_none(const struct cluster_layout *layout, struct error *err)
{
	const struct cluster_host *with = NULL, *without = NULL;

	for (const struct cluster_host *host = layout->hosts + layout->size; host-- > layout->hosts;) {
		if (host->info.port_count || *host->info.driverless)
			with = host;
		else
			without = host;
	}
	if (!with || !without)
		return 0;
	return fail(err, "no_device", "check 'ibv_devices' there, or test plain TCP with --device fi:tcp",
		    "%s has no RDMA adapter, although %s has one", without->name, with->name);
}

static int choose_rails(struct cluster_layout *layout, const struct settings *settings, struct error *err)
{
	bool needs_verbs = settings_check_fabric(settings, "libfabric", &(struct error){ 0 });

	/* A provider's name alone, as in fi:efa, stands for each of its adapters. */
	if (!settings->interface && find_kind(layout, settings->device, needs_verbs))
		find_rails(layout);
	if (layout->found_rails)
		return 0;
	layout->rail_count = MAX(names_in(settings->device), names_in(settings->interface));
	for (unsigned i = 0; i < layout->rail_count; i++) {
		name_at(settings->device, i, layout->rails[i].device, sizeof layout->rails[i].device);
		name_at(settings->interface, i, layout->rails[i].interface,
			sizeof layout->rails[i].interface);
	}
	return settings->device ? 0 : check_all_or_none(layout, err);
}

/* The port that @host uses on @rail, or NULL if that is not known. A name may lack the port's number. */
static const struct host_port *port_on_rail(const struct cluster_layout *layout, uint32_t host, unsigned rail)
{
	const char *device = layout_device(layout, host, rail), *interface = layout->rails[rail].interface;
	size_t length = strlen(device);

	for_each_host_port(port, &layout->hosts[host].info) {
		bool named = strncmp(port->name, device, length) == 0 && port->name[length] == ':';

		if (strcmp(port->name, device) == 0 || (length && named && port->usable) ||
		    (!length && *interface && strcmp(port->interface, interface) == 0))
			return port;
	}
	return NULL;
}

/* With rdma_cm the kernel chooses the label. */
static void find_flow_labels(struct cluster_layout *layout, const struct settings *settings)
{
	if (settings->cm || settings->flow_labels.count)
		return;
	for (unsigned rail = 0; rail < layout->rail_count; rail++) {
		json_int_t hosts = 0;

		for (uint32_t host = 0; host < layout->size; host++) {
			const struct host_port *port = port_on_rail(layout, host, rail);

			hosts += port && port->roce;
		}
		layout->rails[rail].has_flow_labels = hosts >= quorum(layout);
	}
}

void layout_describe_end(const struct cluster_layout *layout, uint32_t host, unsigned rail, json_t *end)
{
	const struct host_port *port = port_on_rail(layout, host, rail);
	const char *place = layout->hosts[host].info.topology_addr;

	if (port && *port->guid)
		object_add(end, "{ss si}", "port_guid", port->guid, "lid", port->lid);
	if (*place)
		object_add(end, "{ss}", "topology_addr", place);
}

int layout_open(struct cluster_layout *layout, const json_t *host_infos, const struct settings *settings,
		struct error *err)
{
	*layout = (struct cluster_layout){ .hosts = new_array(json_array_size(host_infos),
							      struct cluster_host) };

	choose_hosts(layout, host_infos);
	if (layout->size < 2)
		return fail(
			err, "usage",
			"give srun --mpi=pmix, or use the launcher of the MPI that rdmameter was built with; "
			"or leave the launcher to rdmameter",
			"cluster needs at least two ranks, and has only one");
	if (choose_rails(layout, settings, err))
		return -1;
	if (settings->memory.count > 1 && settings->memory.count != layout->rail_count)
		return fail(err, "usage", "name a GPU for each rail, or leave the numbers out",
			    "--memory names %u GPUs, and there are %u rails", settings->memory.count,
			    layout->rail_count);
	find_flow_labels(layout, settings);
	return 0;
}

void layout_close(struct cluster_layout *layout)
{
	for_each_host(host, layout)
		free(host->info.ports);
	free(layout->hosts);
}

static bool has_port(const struct host_info *info, const char *name)
{
	for_each_host_port(port, info)
		if (strcmp(port->name, name) == 0)
			return true;
	return false;
}

static bool is_rail(const struct cluster_layout *layout, const char *device)
{
	for (unsigned i = 0; i < layout->rail_count; i++)
		if (strcmp(layout->rails[i].device, device) == 0)
			return true;
	return false;
}

/* A host whose adapters have other names fills the rails that it lacks with those of the kind, in order. */
const char *layout_device(const struct cluster_layout *layout, uint32_t host, unsigned rail)
{
	const struct host_info *info = &layout->hosts[host].info;
	unsigned lacking = 0;

	if (!layout->found_rails || has_port(info, layout->rails[rail].device))
		return layout->rails[rail].device;
	for (unsigned i = 0; i < rail; i++)
		lacking += !has_port(info, layout->rails[i].device);
	for_each_host_port(port, info)
		if (port->usable && is_of_kind(port, &layout->kind) && !is_rail(layout, port->name) &&
		    lacking-- == 0)
			return port->name;
	return layout->rails[rail].device;
}

static bool is_used(const struct cluster_layout *layout, uint32_t host, const char *name)
{
	for (unsigned rail = 0; rail < layout->rail_count; rail++)
		if (strcmp(layout_device(layout, host, rail), name) == 0)
			return true;
	return false;
}

/* Adds "mlx5_8:1 (100 Gb/s; a slower kind)" to the list in @text, as @host has it. */
static void append_unused(const struct cluster_layout *layout, const struct cluster_host *host,
			  const struct host_port *port, char *text, size_t room)
{
	text_append(text, room, "%s%s (", *text ? ", " : "", port->name);
	if (port->kind.gbps)
		text_append(text, room, "%g Gb/s, ", port->kind.gbps);
	if (*port->fault)
		text_append(text, room, "%s on %s)", port->fault, host->name);
	else if (!count_ports(layout, &port->kind))
		text_append(text, room, "too few hosts have one)");
	else if (!is_of_kind(port, &layout->kind))
		text_append(text, room, "%s)", port->kind.link);
	else if (layout->rail_count == MAX_FOUND_RAILS)
		text_append(text, room, "past the limit of %d rails)", MAX_FOUND_RAILS);
	else
		text_append(text, room, "too few hosts have it)");
}

void layout_warn(const struct cluster_layout *layout, json_t *result)
{
	char faster[800] = "", others[800] = "";
	json_auto_t *seen = json_object();

	if (layout->idle_ranks)
		result_warn_of(result, "idle_ranks", "start one rank on each host",
			       "only the first rank of each host took part");
	if (layout->one_host)
		result_warn_of(result, "one_host", "start one rank on each host",
			       "all ranks are on one host, so no traffic crossed the fabric");
	for (uint32_t i = 0; layout->found_rails && i < layout->size; i++)
		for_each_host_port(port, &layout->hosts[i].info)
			if (!is_used(layout, i, port->name) && count_up(seen, port->name) == 1)
				append_unused(layout, &layout->hosts[i], port,
					      outranks(&port->kind, &layout->kind) ? faster : others,
					      sizeof others);
	if (*faster)
		result_warn_of(result, "faster_port",
			       "run 'rdmameter doctor' there, or name the rails with --device",
			       "the rails have %g Gb/s, and faster ports are left out: %s", layout->kind.gbps,
			       faster);
	if (*others)
		result_warn_of(result, "ports_left_out", "to measure those, name them with --device",
			       "the rails are the %s ports of %g Gb/s; left out: %s", layout->kind.link,
			       layout->kind.gbps, others);
}
