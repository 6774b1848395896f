/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes a fabric and its parts into a result. */
#include "fabric/describe.h"

#include "result/result.h"
#include "util/fatal.h"
#include "util/hostlist.h"
#include "util/text.h"

#include <string.h>

enum { MOST_NAMED_CABLES = 5 };

/* A number if it is one, and otherwise a name such as swp21, or null. */
static json_t *port_to_json(const char *port)
{
	size_t digits = strspn(port, "0123456789");

	if (digits && digits < 10 && !port[digits])
		return json_integer(strtol(port, NULL, 10));
	return text_to_json(port);
}

static const struct fabric_switch *owner_of(const struct topology *t, uint32_t port)
{
	return &t->switches[t->ports[port].owner];
}

static uint32_t lower_port(const struct topology *t, uint32_t cable)
{
	return 2 * cable + (owner_of(t, 2 * cable + 1)->tier < owner_of(t, 2 * cable)->tier);
}

struct cable_name cable_name_of(const struct topology *t, uint32_t cable)
{
	uint32_t port = lower_port(t, cable);
	struct cable_name name;

	text_format(name.text, sizeof name.text, "%s to %s", port_place_name(t, port).text,
		    port_place_name(t, port_peer(port)).text);
	return name;
}

json_t *cable_to_json(const struct topology *t, uint32_t cable)
{
	uint32_t lower = lower_port(t, cable), upper = port_peer(lower);

	return json_pack("{s[ss] s[oo]}", "switches", owner_of(t, lower)->name, owner_of(t, upper)->name,
			 "ports", port_to_json(t->ports[lower].name), port_to_json(t->ports[upper].name));
}

json_t *adapter_cable_to_json(const struct topology *t, uint32_t adapter)
{
	uint32_t leaf = adapter_leaf(t, adapter);

	if (leaf == NO_INDEX)
		return json_object();
	return json_pack("{s[s] s[o]}", "switches", t->switches[leaf].name, "ports",
			 port_to_json(t->adapters[adapter].leaf_port));
}

/* Each switch has the later switches that it is cabled to, each once. */
static json_t *switches_to_json(const struct topology *t)
{
	uint32_t *listed_by = new_array(t->switch_count, uint32_t);
	json_t *switches = json_array();

	for (uint32_t i = 0; i < t->switch_count; i++) {
		const struct fabric_switch *sw = &t->switches[i];
		json_t *peers = json_array();

		for (uint32_t nth = 0; nth < sw->port_count; nth++) {
			uint32_t far = port_far_switch(t, sw->ports[nth]);

			if (far > i && listed_by[far] != i + 1)
				json_array_append_new(peers, json_integer(far));
			listed_by[far] = i + 1;
		}
		json_array_append_new(switches, json_pack("{ss si si so}", "name", sw->name, "tier", sw->tier,
							  "adapters", sw->adapters, "peers", peers));
	}
	free(listed_by);
	return switches;
}

void topology_to_result(json_t *result, const struct topology *t)
{
	uint32_t cables = t->port_count / 2;

	for (uint32_t i = 0; i < t->adapter_count; i++)
		cables += t->adapters[i].leaf != NO_INDEX;
	object_add(result, "{s{ss si si si si si sb} so}", "topology", "format", t->format, "switches",
		   t->switch_count, "adapters", t->adapter_count, "hosts", t->host_count, "cables", cables,
		   "tiers", t->tiers, "routes", t->has_routes, "fabric", switches_to_json(t));
}

static void report_unjoined(json_t *result, const char *const *hosts, size_t count, uint32_t end_count)
{
	char *list = hostlist_compress(hosts, count);
	struct error what = { 0 };

	error_set(&what, "not_joined",
		  "save the topology again; without GUIDs, it must name each host and device as the result "
		  "does",
		  "%zu of %u adapters are not at one place in the topology, so their switches and cables are "
		  "not known: %.800s",
		  count, end_count, list);
	result_not_judged(result, &what);
	free(list);
}

static bool lacks_route(const struct topology *t, uint32_t leaf, uint32_t adapter)
{
	uint32_t far = adapter_leaf(t, adapter);

	return leaf != NO_INDEX && far != NO_INDEX && !route_is_in_tables(t, leaf, adapter) &&
	       switch_distance(t, leaf, far) != NO_INDEX;
}

/* The file lacks a switch, or is older than a cable or a host. */
static void report_missing_routes(json_t *result, const struct fabric *f)
{
	const struct topology *t = f->topology;
	const char *from = NULL, *to = NULL;
	struct error what = { 0 };
	size_t count = 0;

	for (const struct leaf_group *group = f->groups; group < f->groups + f->group_count; group++) {
		for (uint32_t i = 0; i < group->rail_count; i++) {
			uint32_t adapter = f->ends[f->by_leaf[group->rail_first + i]].adapter;

			if (lacks_route(t, group->leaf, adapter) && !count++) {
				from = t->switches[group->leaf].name;
				to = t->adapters[adapter].name;
			}
		}
	}
	if (!count)
		return;
	error_set(&what, "missing_routes", "save ibnetdiscover and dump_fts again, at the same time",
		  "routes that are missing, or do not fit the topology: %zu, such as from %s to %s", count,
		  from, to);
	result_not_judged(result, &what);
}

void fabric_to_result(json_t *result, const struct fabric *f)
{
	const struct topology *t = f->topology;
	size_t missing = 0;

	if (!t->switch_count && !t->adapter_count)
		return;
	const char **hosts = new_array(f->end_count, const char *);

	topology_to_result(result, t);
	for (uint32_t i = 0; i < f->end_count; i++) {
		json_t *end = json_array_get(json_object_get(result, "ends"), i);
		uint32_t adapter = f->ends[i].adapter, leaf = adapter_leaf(t, adapter);

		json_object_del(end, "switch");
		json_object_del(end, "switch_port");
		if (adapter == NO_INDEX)
			hosts[missing++] = text_at(end, "host");
		if (leaf != NO_INDEX)
			object_add(end, "{ss so}", "switch", t->switches[leaf].name, "switch_port",
				   port_to_json(t->adapters[adapter].leaf_port));
	}
	if (missing)
		report_unjoined(result, hosts, missing, f->end_count);
	free(hosts);
	if (t->has_routes)
		report_missing_routes(result, f);
}

static bool *find_crossed_switches(const struct fabric *f, const bool *used)
{
	const struct topology *t = f->topology;
	bool *crossed = new_array(t->switch_count, bool);

	for (uint32_t i = 0; i < f->group_count; i++)
		if (f->groups[i].leaf != NO_INDEX)
			crossed[f->groups[i].leaf] = true;
	for (uint32_t port = 0; port < t->port_count; port++)
		crossed[t->ports[port].owner] |= used[port];
	return crossed;
}

void unused_cables_to_result(json_t *result, const struct fabric *f, const bool *used, const char *remedy)
{
	const struct topology *t = f->topology;
	bool *crossed = find_crossed_switches(f, used);
	struct error what = { 0 };
	char names[800] = "";
	size_t count = 0;

	for (uint32_t port = 0; port < t->port_count; port += 2) {
		if ((used[port] && used[port + 1]) || !crossed[t->ports[lower_port(t, port / 2)].owner])
			continue;
		if (count++ < MOST_NAMED_CABLES)
			text_append(names, sizeof names, "%s%s%s", *names ? ", " : "",
				    cable_name_of(t, port / 2).text,
				    used[port] || used[port + 1] ? " (one way)" : "");
	}
	free(crossed);
	if (!count)
		return;
	error_set(&what, "unused_cables", remedy,
		  "cables that no known route of these links uses: %zu, %s %s", count,
		  count > MOST_NAMED_CABLES ? "such as" : "namely", names);
	result_not_judged(result, &what);
}

static json_t *list_unused_cables(const struct topology *t, const bool *used)
{
	json_t *unused = json_array();

	for (uint32_t port = 0; port < t->port_count; port += 2)
		if (!used[port] || !used[port + 1])
			json_array_append_new(unused, object_add(cable_to_json(t, port / 2), "{sb}",
								 "one_way", used[port] || used[port + 1]));
	return unused;
}

/* One of Slurm's cables stands for any number of real ones, and its blocks have none. */
static void report_unknown_cables(json_t *result)
{
	struct error what = { 0 };

	error_set(&what, "unused_cables",
		  "give --topology and --routes from ibnetdiscover and dump_fts, or use --pattern pairs",
		  "Slurm's topology does not list the cables between switches, so some may have had no "
		  "traffic");
	result_not_judged(result, &what);
}

void cover_to_result(json_t *result, const struct fabric *f, const struct cover *cover)
{
	const struct topology *t = f->topology;

	object_add(result, "{s{si sI so}}", "cover", "rounds", cover->rounds, "links",
		   (json_int_t)cover->count, "unused",
		   t->logical ? json_null() : list_unused_cables(t, cover->used));
	if (t->logical)
		report_unknown_cables(result);
	else if (t->has_routes)
		unused_cables_to_result(result, f, cover->used,
					"test with all hosts, or look at the subnet manager's routing");
	else
		unused_cables_to_result(
			result, f, cover->used,
			"on InfiniBand give --routes; with ECMP or adaptive routing use --pattern pairs");
}
