/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares each cable and each adapter with its like. Only a clear departure from them is a finding. */
#include "fabric/inspect.h"

#include "fabric/describe.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/text.h"

#include <string.h>

/* It takes a FEW to say what is usual, and MOST_LIKE are enough. */
enum { FEW = 3, MOST_LIKE = 256, MOST_EXAMPLES = 3 };

#define SLOW_CABLE_REMEDY "reseat or replace the cable, and check the speed that both ports are set to"

/* Things of one kind that are unusual, and the first few by name. */
struct remark_list {
	size_t count;
	char examples[600];
};

/* How a cable's rate compares with that of its like. */
struct rate_vote {
	uint32_t like, faster;
	const struct cable_rate *usual; /* one of the faster */
};

struct leaf_view {
	uint32_t *adapters, count; /* those of hosts */
	float best_gbps;	   /* of all its cables */
	struct device_name rail;   /* the device that most of them are, or "" */
	const char *usual_device;  /* that, as the file spells it */
};

struct inspection {
	json_t *result;
	const struct topology *topology;
	struct leaf_view *leaves; /* for each switch */
	json_t *rails;		  /* for the name of each leaf's rail, true */
	struct remark_list slower, off_rail;
};

static void remark_list_add(struct remark_list *list, const char *example)
{
	if (list->count++ < MOST_EXAMPLES)
		text_append(list->examples, sizeof list->examples, "%s%s", *list->examples ? "; " : "",
			    example);
}

static void remark(const struct inspection *in, const struct remark_list *list, const char *what)
{
	char text[1000];

	if (!list->count)
		return;
	text_format(text, sizeof text, "%s: %zu, %s %s", what, list->count,
		    list->count > MOST_EXAMPLES ? "such as" : "namely", list->examples);
	json_array_append_new(json_object_get(in->result, "remarks"), text_to_json(text));
}

static void add_finding(const struct inspection *in, const char *kind, json_t *place, const char *host,
			const char *message, const char *remedy)
{
	json_t *finding =
		json_pack("{ss so}", "kind", kind, "hosts", *host ? json_pack("[s]", host) : json_array());

	json_object_update_new(finding, place);
	object_add(finding, "{so ss}", "message", text_to_json(message), "remedy", remedy);
	json_array_append_new(json_object_get(in->result, "findings"), finding);
}

static void add_slow_cable(const struct inspection *in, json_t *place, const char *host, const char *name,
			   const struct cable_rate *rate, const struct cable_rate *usual)
{
	char message[1000];

	text_format(message, sizeof message, "the cable from %s runs at %s, where similar cables run at %s",
		    name, rate->text, usual->text);
	add_finding(in, "slow_cable", place, host, message, SLOW_CABLE_REMEDY);
}

static void vote(struct rate_vote *votes, const struct cable_rate *own, const struct cable_rate *like)
{
	votes->like += like->gbps > 0;
	if (like->gbps > own->gbps) {
		votes->faster++;
		votes->usual = like;
	}
}

static bool is_outvoted(const struct rate_vote *votes)
{
	return votes->faster && 2 * votes->faster >= votes->like;
}

/* Its like are the switch's other cables to the same tier. */
static struct rate_vote compare_port(const struct topology *t, uint32_t port)
{
	const struct fabric_switch *sw = &t->switches[t->ports[port].owner];
	uint32_t tier = t->switches[port_far_switch(t, port)].tier;
	struct rate_vote votes = { 0 };

	for (uint32_t i = 0; i < MIN(sw->port_count, MOST_LIKE); i++)
		if (sw->ports[i] != port && t->switches[port_far_switch(t, sw->ports[i])].tier == tier)
			vote(&votes, &t->ports[port].rate, &t->ports[sw->ports[i]].rate);
	return votes;
}

/* An older switch makes all of its cables slow, so both switches must have shown that they can be faster. */
static void inspect_cable(struct inspection *in, uint32_t cable)
{
	const struct topology *t = in->topology;
	const struct switch_port *ports = &t->ports[2 * (size_t)cable];
	struct rate_vote votes[] = { compare_port(t, 2 * cable), compare_port(t, 2 * cable + 1) };
	bool faulty = true;

	if (!ports->rate.gbps || (!is_outvoted(&votes[0]) && !is_outvoted(&votes[1])))
		return;
	for (int side = 0; side < 2; side++)
		faulty &= in->leaves[ports[side].owner].best_gbps > ports->rate.gbps &&
			  (votes[side].faster || votes[side].like < FEW);
	if (faulty)
		add_slow_cable(in, cable_to_json(t, cable), "", cable_name_of(t, cable).text, &ports->rate,
			       votes[0].usual ?: votes[1].usual);
	else
		remark_list_add(&in->slower,
				FORMAT("%s at %s", cable_name_of(t, cable).text, ports->rate.text));
}

static const struct fabric_adapter *host_adapter(const struct topology *t, const json_t *adapters, size_t nth)
{
	return &t->adapters[json_integer_value(json_array_get(adapters, nth))];
}

/* A host whose several adapters all have one rate was built that way. */
static bool host_is_uniform(const struct topology *t, const struct fabric_adapter *adapter)
{
	const json_t *adapters = topology_host(t, adapter->host);

	for (size_t i = 0; i < MIN(json_array_size(adapters), MOST_LIKE); i++)
		if (host_adapter(t, adapters, i)->rate.gbps != adapter->rate.gbps)
			return false;
	return json_array_size(adapters) > 1;
}

static struct cable_name adapter_cable_name(const struct topology *t, const struct fabric_adapter *adapter)
{
	struct cable_name name;

	text_format(name.text, sizeof name.text, "%s to %s", adapter->name,
		    place_name_of(t, adapter->leaf, adapter->leaf_port).text);
	return name;
}

/* Its like are the adapters of the same model on its leaf. */
static void inspect_adapter_rate(struct inspection *in, uint32_t index)
{
	const struct topology *t = in->topology;
	const struct fabric_adapter *adapter = &t->adapters[index];
	const struct leaf_view *leaf = &in->leaves[adapter->leaf];
	struct rate_vote all = { 0 }, same_model = { 0 };

	for (uint32_t i = 0; adapter->rate.gbps && i < MIN(leaf->count, MOST_LIKE); i++) {
		const struct fabric_adapter *other = &t->adapters[leaf->adapters[i]];

		if (other == adapter)
			continue;
		vote(&all, &adapter->rate, &other->rate);
		if (other->model == adapter->model)
			vote(&same_model, &adapter->rate, &other->rate);
	}
	if (2 * same_model.faster > same_model.like && !host_is_uniform(t, adapter))
		add_slow_cable(in, adapter_cable_to_json(t, index), adapter->host,
			       adapter_cable_name(t, adapter).text, &adapter->rate, same_model.usual);
	else if (all.faster)
		remark_list_add(&in->slower,
				FORMAT("%s at %s", adapter_cable_name(t, adapter).text, adapter->rate.text));
}

static bool is_device(const struct fabric_adapter *adapter, const char *device)
{
	return strcasecmp(device_name_of(adapter->device).text, device) == 0;
}

/* A leaf has a rail if two thirds of its named adapters are the same device of their hosts. */
static void find_rail(struct inspection *in, struct leaf_view *leaf)
{
	const struct fabric_adapter *adapters = in->topology->adapters;
	struct device_name most = { "" };
	uint32_t lead = 0, named = 0, same = 0;

	for (uint32_t i = 0; i < leaf->count; i++) {
		const struct fabric_adapter *adapter = &adapters[leaf->adapters[i]];

		if (!*adapter->device)
			continue;
		if (!lead) {
			most = device_name_of(adapter->device);
			leaf->usual_device = adapter->device;
		}
		lead += is_device(adapter, most.text) ? 1 : -1;
		named++;
	}
	for (uint32_t i = 0; i < leaf->count; i++)
		same += is_device(&adapters[leaf->adapters[i]], most.text);
	if (named && same >= FEW && 3 * same >= 2 * named) {
		leaf->rail = most;
		json_object_set_new(in->rails, most.text, json_true());
	}
}

/* Whether all of one host's devices, and most of the other's, have the same names. */
static bool hosts_are_alike(const struct topology *t, const char *host, const char *usual_host)
{
	const json_t *own = topology_host(t, host), *usual = topology_host(t, usual_host);
	size_t shared = 0;

	if (json_array_size(own) > MOST_LIKE || json_array_size(usual) > MOST_LIKE)
		return false;
	for (size_t i = 0; i < json_array_size(own); i++)
		for (size_t j = 0; j < json_array_size(usual); j++)
			shared += is_device(host_adapter(t, own, i),
					    device_name_of(host_adapter(t, usual, j)->device).text);
	return shared > 1 && shared == json_array_size(own) && 2 * shared > json_array_size(usual);
}

/* A storage or management host has other devices, and may be on any leaf. */
static bool is_like_its_neighbours(const struct inspection *in, const struct fabric_adapter *adapter)
{
	const struct leaf_view *leaf = &in->leaves[adapter->leaf];

	for (uint32_t i = 0, tried = 0; i < leaf->count && tried < FEW; i++) {
		const struct fabric_adapter *other = &in->topology->adapters[leaf->adapters[i]];

		if (!*other->host || strcmp(other->host, adapter->host) == 0 ||
		    !is_device(other, leaf->rail.text))
			continue;
		if (hosts_are_alike(in->topology, adapter->host, other->host))
			return true;
		tried++;
	}
	return false;
}

static void inspect_adapter_rail(struct inspection *in, uint32_t index)
{
	const struct topology *t = in->topology;
	const struct fabric_adapter *adapter = &t->adapters[index];
	const struct leaf_view *leaf = &in->leaves[adapter->leaf];
	struct place_name place = place_name_of(t, adapter->leaf, adapter->leaf_port);
	char message[1000];

	if (!*adapter->device || !*leaf->rail.text || is_device(adapter, leaf->rail.text))
		return;
	if (!json_object_get(in->rails, device_name_of(adapter->device).text) ||
	    !is_like_its_neighbours(in, adapter)) {
		remark_list_add(&in->off_rail, FORMAT("%s on %s", adapter->name, place.text));
		return;
	}
	text_format(message, sizeof message, "%s is on %s, where the other hosts have %s", adapter->name,
		    place.text, leaf->usual_device);
	add_finding(in, "miscabled", adapter_cable_to_json(t, index), adapter->host, message,
		    "move the cable to the leaf of its own rail");
}

static void view_leaves(struct inspection *in)
{
	const struct topology *t = in->topology;

	for (uint32_t i = 0; i < t->switch_count; i++)
		in->leaves[i].adapters = new_array(t->switches[i].adapters, uint32_t);
	for (uint32_t port = 0; port < t->port_count; port++) {
		struct leaf_view *leaf = &in->leaves[t->ports[port].owner];

		leaf->best_gbps = MAX(leaf->best_gbps, t->ports[port].rate.gbps);
	}
	for (uint32_t i = 0; i < t->adapter_count; i++) {
		if (t->adapters[i].leaf == NO_INDEX || t->adapters[i].in_switch)
			continue;
		struct leaf_view *leaf = &in->leaves[t->adapters[i].leaf];

		leaf->adapters[leaf->count++] = i;
		leaf->best_gbps = MAX(leaf->best_gbps, t->adapters[i].rate.gbps);
	}
	for (uint32_t i = 0; i < t->switch_count; i++)
		find_rail(in, &in->leaves[i]);
}

/* The count that is most frequent, and of two such the higher. 0 counts for nothing. */
static uint32_t most_frequent(const uint32_t frequencies[static MOST_LIKE + 1])
{
	uint32_t usual = 1;

	for (uint32_t count = 1; count <= MOST_LIKE; count++)
		if (frequencies[count] >= frequencies[usual] && frequencies[count])
			usual = count;
	return usual;
}

static void remark_on_leaves(const struct inspection *in)
{
	const struct topology *t = in->topology;
	const struct fabric_switch *end = t->switches + t->switch_count, *first = NULL;
	uint32_t frequencies[MOST_LIKE + 1] = { 0 };
	struct remark_list few = { 0 }, apart = { 0 };

	for (const struct fabric_switch *sw = t->switches; sw < end; sw++)
		frequencies[MIN(sw->port_count, MOST_LIKE)] += sw->tier == 1;
	uint32_t usual = most_frequent(frequencies);

	for (const struct fabric_switch *sw = t->switches; sw < end && t->port_count; sw++) {
		if (sw->tier != 1)
			continue;
		first = first ?: sw;
		if (switch_distance(t, (uint32_t)(first - t->switches), (uint32_t)(sw - t->switches)) ==
		    NO_INDEX)
			remark_list_add(&apart, sw->name);
		if (sw->port_count < usual)
			remark_list_add(&few, FORMAT("%s with %u", sw->name, sw->port_count));
	}
	remark(in, &few, FORMAT("Leaves with fewer than the usual %u uplinks", usual));
	remark(in, &apart, FORMAT("Leaves with no path to %s", first ? first->name : ""));
}

static void remark_on_hosts(const struct inspection *in)
{
	const struct topology *t = in->topology;
	uint32_t frequencies[MOST_LIKE + 1] = { 0 };
	struct remark_list few = { 0 }, unnamed = { 0 };
	const json_t *adapters;
	const char *host;

	json_object_foreach(t->hosts, host, adapters)
		frequencies[MIN(json_array_size(adapters), MOST_LIKE)]++;
	uint32_t usual = most_frequent(frequencies);

	json_object_foreach(t->hosts, host, adapters)
		if (json_array_size(adapters) < usual)
			remark_list_add(&few, FORMAT("%s with %zu", host_adapter(t, adapters, 0)->host,
						     json_array_size(adapters)));
	for (const struct fabric_adapter *a = t->adapters; a < t->adapters + t->adapter_count; a++)
		if (!*a->host && !a->in_switch && a->leaf != NO_INDEX)
			remark_list_add(&unnamed, place_name_of(t, a->leaf, a->leaf_port).text);
	remark(in, &few, FORMAT("Hosts with fewer than the usual %u adapters", usual));
	remark(in, &unnamed, "Ports whose adapter names no host, and so joins a result only by its GUID");
}

static void remark_on_rates(const struct inspection *in)
{
	const struct topology *t = in->topology;
	struct remark_list unknown = { 0 };

	for (uint32_t port = 0; port < t->port_count; port += 2)
		if (!t->ports[port].rate.gbps)
			remark_list_add(&unknown, cable_name_of(t, port / 2).text);
	for (const struct fabric_adapter *a = t->adapters; a < t->adapters + t->adapter_count; a++)
		if (!a->rate.gbps && a->leaf != NO_INDEX)
			remark_list_add(&unknown, adapter_cable_name(t, a).text);
	remark(in, &unknown, "Cables with no known rate, which were not compared");
}

void topology_inspect(json_t *result, const struct topology *t)
{
	json_auto_t *rails = json_object();
	struct inspection in = { result, t, new_array(t->switch_count, struct leaf_view), rails };

	json_object_set_new(result, "remarks", json_array());
	view_leaves(&in);
	for (uint32_t cable = 0; cable < t->port_count / 2; cable++)
		inspect_cable(&in, cable);
	for (uint32_t sw = 0; sw < t->switch_count; sw++) {
		for (uint32_t i = 0; i < in.leaves[sw].count; i++) {
			inspect_adapter_rate(&in, in.leaves[sw].adapters[i]);
			inspect_adapter_rail(&in, in.leaves[sw].adapters[i]);
		}
	}
	remark(&in, &in.slower, "Cables slower than others nearby, perhaps by design");
	remark(&in, &in.off_rail, "Adapters of other kinds of host on a rail's leaf");
	remark_on_leaves(&in);
	remark_on_hosts(&in);
	if (!t->logical)
		remark_on_rates(&in);
	for (uint32_t sw = 0; sw < t->switch_count; sw++)
		free(in.leaves[sw].adapters);
	free(in.leaves);
}
