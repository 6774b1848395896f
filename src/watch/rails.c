/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the rails, at the start and whenever the host's ports or addresses change. */
#include "watch/rails.h"

#include "engine/node.h"
#include "host/path.h"
#include "host/rail_list.h"
#include "host/sysfs.h"
#include "util/fatal.h"
#include "watch/endpoint.h"
#include "watch/routes.h"

#include <string.h>

#define CENSUS_NS (5 * SECOND)

static void label_of(const struct port *port, char label[DEVICE_LABEL_BYTES])
{
	if (*port->adapter)
		text_copy(label, DEVICE_LABEL_BYTES, port->adapter);
	else if (port_is_interface(port) && !strchr(port->device, '/'))
		text_format(label, DEVICE_LABEL_BYTES, "%s/%s", port->device, port->interface);
	else
		text_copy(label, DEVICE_LABEL_BYTES, port->number > 1 ? port_name(port).text : port->device);
}

/* Under the lock. Named rails are in the order given, and others in that of their names. */
static void rank_rails(struct agent *agent)
{
	for (struct watch_rail *rail = agent->rails; rail < agent->rails + agent->rail_count; rail++) {
		rail->rank = 0;
		for (const struct watch_rail *other = agent->rails; other < agent->rails + agent->rail_count;
		     other++)
			rail->rank += other->place == rail->place ? strverscmp(other->label, rail->label) < 0
								  : other->place < rail->place;
		endpoint_announce(agent, rail);
	}
}

static void add_rail(struct agent *agent, const struct port *port, unsigned place)
{
	struct watch_rail *rail = &agent->rails[agent->rail_count];

	agent_lock(agent);
	*rail = (struct watch_rail){ .port = *port, .place = place, .up = true };
	label_of(port, rail->label);
	for_each_peer(peer, agent)
		peer->links[agent->rail_count] = link_new(agent);
	agent->rail_count++;
	rank_rails(agent);
	agent_unlock_changed(agent);
	watch_log("watching %s", rail->label);
}

static struct watch_rail *rail_of(struct agent *agent, const struct port *port)
{
	char label[DEVICE_LABEL_BYTES];

	label_of(port, label);
	for (struct watch_rail *rail = agent->rails; rail < agent->rails + agent->rail_count; rail++)
		if (strcmp(rail->label, label) == 0)
			return rail;
	return NULL;
}

/* Takes @port as a new rail, or as the news of a known one. */
static void adopt_port(struct rail_search *search, struct agent *agent, const struct port *port,
		       unsigned place)
{
	struct watch_rail *rail = rail_of(agent, port);

	if (rail) {
		if (!ip_equal(&rail->port.gid, &port->gid) || rail->port.gid_index != port->gid_index ||
		    (port_is_interface(port) && !ip_equal(&rail->port.address, &port->address)))
			endpoint_close(agent, rail);
		agent_lock(agent);
		rail->port = *port;
		agent_unlock(agent);
		return;
	}
	if (agent->rail_count == MAX_RAILS)
		return;
	add_rail(agent, port, place);
	search->changed = true;
}

/* The port with the GID that a test of that device against itself would use. */
static int choose_port(struct port *port, const struct inventory *inventory, struct settings settings,
		       const char *device, const char *interface, struct error *err)
{
	struct path path;

	settings.device = settings.peer_device = device;
	settings.interface = interface;
	settings.peer_gid = settings.gid;
	if (path_choose(&path, inventory, inventory, &settings, err))
		return -1;
	*port = path.near;
	return 0;
}

/* A port that was named is a rail also while it is down. */
static void find_named(struct rail_search *search, struct agent *agent, struct inventory *inventory,
		       struct error *err)
{
	const struct settings *settings = &agent->request->settings;

	for (unsigned i = 0; i < inventory->port_count; i++)
		if (!*inventory->ports[i].unusable)
			TEXT_COPY(inventory->ports[i].state, "active");
	for (unsigned i = 0; i < MAX(names_in(settings->device), names_in(settings->interface)); i++) {
		struct port port;
		char device[sizeof port.device], interface[sizeof port.interface];
		struct error why = { 0 };

		if (choose_port(&port, inventory, *settings,
				name_at(settings->device, i, device, sizeof device),
				name_at(settings->interface, i, interface, sizeof interface), &why))
			error_adopt(err, &why);
		else
			adopt_port(search, agent, &port, i);
	}
}

static void adopt_adapter(struct rail_search *search, struct agent *agent, const struct inventory *inventory,
			  const struct port *adapter, struct error *err)
{
	struct error why = { 0 };
	struct port port;

	if (choose_port(&port, inventory, agent->request->settings, port_name(adapter).text, NULL, &why) == 0)
		adopt_port(search, agent, &port, 0);
	else if (!error_is(&why, "port_down"))
		error_adopt(err, &why);
}

static void note_lacking_rails(struct agent *agent, const struct rail_list *list, struct inventory *inventory)
{
	unsigned left_out = 0;
	bool lacks = false;

	rail_list_read_boards(inventory);
	for (unsigned i = 0; i < list->left_out_count; i++) {
		if (rail_of(agent, list->left_out[i]))
			continue;
		enum left_out_kind kind = rail_list_classify(list, list->left_out[i], inventory);

		lacks |= kind == LEFT_OUT_LIKE_RAILS;
		left_out += kind != LEFT_OUT_OTHER;
	}
	agent_lock(agent);
	agent->lacks_rails = lacks;
	agent->ports_left_out = left_out;
	agent_unlock(agent);
}

/* While a host boots, its management port may for a time be the fastest that is up. */
static void find_fastest(struct rail_search *search, struct agent *agent, struct inventory *inventory,
			 struct error *err)
{
	struct rail_list list;

	rail_list_find(&list, inventory);
	if (!list.count && !list.left_out_count)
		error_set(err, "no_device", "check 'ibv_devices', or watch plain TCP with --device fi:tcp",
			  "%s has no RDMA device", inventory->host);
	if (list.count && port_outranks(list.rails[0], &search->fastest)) {
		rails_close(agent);
		search->fastest = *list.rails[0];
	}
	for (unsigned i = 0; i < agent->rail_count; i++)
		adopt_adapter(search, agent, inventory, &agent->rails[i].port, err);
	for (unsigned i = 0; i < list.count && !port_outranks(&search->fastest, list.rails[i]); i++)
		adopt_adapter(search, agent, inventory, list.rails[i], err);
	note_lacking_rails(agent, &list, inventory);
	for (unsigned i = 0; !search->census_ns && i < list.left_out_count; i++)
		watch_log("left out: %s %s", port_name(list.left_out[i]).text,
			  rail_list_reason(&list, list.left_out[i], (char[128]){ 0 }, 128));
}

static void find_rails(struct rail_search *search, struct agent *agent, struct error *err)
{
	const struct settings *settings = &agent->request->settings;
	struct inventory *inventory = memory_or_exit(calloc(1, sizeof *inventory));

	inventory_take(inventory, settings, !device_provider(settings->device));
	inventory->control = search->own_address;
	if (settings->device || settings->interface)
		find_named(search, agent, inventory, err);
	else
		find_fastest(search, agent, inventory, err);
	free(inventory);
}

/* A hash of the active ports and of the addresses that could be their GIDs. */
static uint64_t take_census(void)
{
	uint64_t hash = 0;

	for_each_in_sysfs(device, "class/infiniband/*") {
		for_each_in_sysfs(port, FORMAT("class/infiniband/%s/ports/*", device.name)) {
			hash = 31 * hash +
			       sysfs_number(0, "class/infiniband/%s/ports/%s/state", device.name, port.name);
			hash = 31 * hash +
			       sysfs_number(0, "class/infiniband/%s/ports/%s/rate", device.name, port.name);
		}
	}
	for_each_ifaddr(at) {
		struct in6_addr ip = ip_from_socket(at->ifa_addr);

		if (ip_is_set(&ip) && !ip_is_link_local(&ip))
			hash = 31 * hash + ip.s6_addr32[3];
	}
	return hash;
}

static bool census_differs(struct rail_search *search)
{
	uint64_t now_ns = rdmm_monotonic_ns(), before = search->census;

	if (now_ns < search->census_ns + CENSUS_NS)
		return false;
	search->census_ns = now_ns;
	search->census = take_census();
	return search->census != before;
}

/* Gives the first failure in @err. */
static void open_endpoints(struct agent *agent, struct error *err)
{
	for (struct watch_rail *rail = agent->rails; rail < agent->rails + agent->rail_count; rail++) {
		struct error why = { 0 };

		if (endpoint_check(agent, rail) && endpoint_open(agent, rail, &why)) {
			endpoint_note_failure(rail, &why);
			error_adopt(err, &why);
		}
	}
}

int rails_start(struct rail_search *search, struct agent *agent, struct error *err)
{
	struct error why = { 0 };

	search->census = take_census();
	find_rails(search, agent, &why);
	search->census_ns = rdmm_monotonic_ns();
	if (error_held(&why))
		return error_adopt(err, &why);
	open_endpoints(agent, &why);
	for (unsigned i = 0; i < agent->rail_count; i++)
		if (agent->rails[i].endpoint)
			return 0;
	return error_held(&why) ? error_adopt(err, &why) : 0;
}

void rails_tend(struct rail_search *search, struct agent *agent)
{
	bool is_due = census_differs(search);
	struct error why = { 0 };

	for (unsigned i = 0; i < agent->rail_count; i++)
		is_due |= endpoint_check(agent, &agent->rails[i]);
	if (!is_due)
		return;
	find_rails(search, agent, &why);
	open_endpoints(agent, &why);
}

void rails_move(struct rail_search *search, struct agent *agent, const struct in6_addr *own_address)
{
	struct error why = { 0 };

	search->own_address = *own_address;
	if (agent->rail_count && port_is_interface(&agent->rails[0].port) &&
	    !agent->request->settings.interface)
		rails_close(agent);
	find_rails(search, agent, &why);
	open_endpoints(agent, &why);
}

void rails_close(struct agent *agent)
{
	while (agent->rail_count) {
		struct watch_rail *rail = &agent->rails[agent->rail_count - 1];

		endpoint_close(agent, rail);
		agent_lock(agent);
		agent->rail_count--;
		agent_unlock(agent);
		for_each_peer(peer, agent)
			link_free(rail, peer->links[agent->rail_count]);
	}
}
