/* SPDX-License-Identifier: BSD-2-Clause */
/* Holds one end's ports to what the user asked for, and says why none will do. */
#include "host/port_filter.h"

#include "util/text.h"

#include <string.h>

const char *device_provider(const char *device)
{
	return device && strncasecmp(device, "fi:", 3) == 0 ? device + 3 : NULL;
}

static bool of_kind(const struct port_filter *filter, const struct port *port)
{
	return filter->over_ip == port_is_interface(port);
}

bool port_has_name(const struct port *port, const char *name)
{
	if (strcasecmp(name, port->device) == 0 || strcasecmp(name, port_name(port).text) == 0)
		return true;
	return *port->adapter && (int)strlen(name) == provider_length(port->device) &&
	       strncasecmp(name, port->device, strlen(name)) == 0;
}

static bool named(const struct port_filter *filter, const struct port *port)
{
	return !filter->device || port_has_name(port, filter->device);
}

static bool usable(UNUSED const struct port_filter *filter, const struct port *port)
{
	return !*port->unusable;
}

static bool active(UNUSED const struct port_filter *filter, const struct port *port)
{
	return port_is_active(port);
}

static bool on_interface(const struct port_filter *filter, const struct port *port)
{
	return !filter->interface || strcmp(filter->interface, port->interface) == 0;
}

bool filter_has_gid(const struct port_filter *filter, const struct port *port)
{
	return port->link == LINK_IP ||
	       (port->gid_index >= 0 && given_or(filter->gid, port->gid_index) == (uint64_t)port->gid_index);
}

bool filter_has_address(const struct port_filter *filter, const struct port *port)
{
	return *port->adapter || !(filter->cm || port->link == LINK_IWARP) || ip_is_set(&port->address);
}

static const char driver_remedy[] =
	"load its kernel modules, install ibverbs-providers, and check access to /dev/infiniband";

/* A port must pass all of these. The first that no port passes is the one to complain of. */
static const struct requirement {
	bool (*passes)(const struct port_filter *, const struct port *);
	const char *code, *lack, *remedy;
} requirements[] = {
	{ of_kind, "no_device", "has no such device",
	  "check 'ibv_devices' there, or test plain TCP with --device fi:tcp" },
	{ named, "no_device", "has no such device", "name one of those, or leave the device out" },
	{ usable, "no_driver", "has an RDMA adapter that it cannot use", driver_remedy },
	{ active, "port_down", "has no active port",
	  "check the cable, the switch and, on InfiniBand, the subnet manager" },
	{ on_interface, "no_path", "has no usable port on that interface",
	  "check --interface against 'ip address'" },
	{ filter_has_gid, "no_path", "has no such GID",
	  "leave --gid and --peer-gid out, or give the port's interface an address" },
	{ filter_has_address, "no_path", "has no IP address on its port, which rdma_cm needs",
	  "give the port's interface an address" },
};

size_t filter_requirements_met(const struct port_filter *filter, const struct port *port)
{
	size_t passed = 0;

	while (passed < ARRAY_SIZE(requirements) && requirements[passed].passes(filter, port))
		passed++;
	return passed;
}

static void list_ports(const struct port_filter *filter, size_t passed, char *text, size_t room)
{
	for_each_port(port, filter->inventory) {
		if (filter_requirements_met(filter, port) < passed)
			continue;
		text_append(text, room, "%s", *text ? ", " : "");
		port_describe(port, text, room);
	}
}

/* The user named a port that is down, and may have meant another. */
static void mention_active(const struct port_filter *filter, char *text, size_t room)
{
	for_each_port(port, filter->inventory) {
		if (of_kind(filter, port) && usable(filter, port) && port_is_active(port)) {
			text_append(text, room, ", but %s is active", port_name(port).text);
			return;
		}
	}
}

int filter_check(const struct port_filter *filter, struct error *err)
{
	const struct inventory *inventory = filter->inventory;
	const struct port *nearest = NULL;
	char asked[160] = "", ports[400] = "";
	size_t most = 0;

	for_each_port(port, inventory) {
		if (filter_requirements_met(filter, port) > most) {
			most = filter_requirements_met(filter, port);
			nearest = port;
		}
	}
	if (most == ARRAY_SIZE(requirements))
		return 0;
	if (error_held(err))
		return -1;
	err->end = filter->end;
	if (!filter->over_ip && !most && *inventory->driverless)
		return fail(err, "no_driver", driver_remedy, "%s has an RDMA adapter that it cannot use: %s",
			    inventory->host, inventory->driverless);
	if (!filter->over_ip && !most && !filter->device)
		return fail(err, "no_device", requirements[0].remedy, "%s has no RDMA device",
			    inventory->host);
	if (nearest && requirements[most].passes == usable)
		return fail(err, "no_driver", driver_remedy, "%s %s: %s %s", inventory->host,
			    requirements[most].lack, nearest->device, nearest->unusable);
	if (nearest && requirements[most].passes == on_interface && *nearest->adapter && !*nearest->interface)
		return fail(err, "no_path", "leave --interface out; --device chooses among such adapters",
			    "%s of %s does not use IP, so it is on no interface", nearest->device,
			    inventory->host);
	if (filter->device)
		text_append(asked, sizeof asked, " %s", filter->device);
	if (filter->interface)
		text_append(asked, sizeof asked, " %s", filter->interface);
	if (filter->gid != UNSET)
		text_append(asked, sizeof asked, " GID %d", (int)filter->gid);
	list_ports(filter, MAX(most, 1), ports, sizeof ports);
	if (requirements[most].passes == active)
		mention_active(filter, ports, sizeof ports);
	return fail(err, requirements[most].code, requirements[most].remedy, "%s %s%s%s; it has %s",
		    inventory->host, requirements[most].lack, *asked ? ":" : "", asked,
		    *ports ? ports : "none");
}

bool filter_passes(const struct port_filter *filter, const struct port *port)
{
	return filter_requirements_met(filter, port) == ARRAY_SIZE(requirements);
}

void filter_list_passing(const struct port_filter *filter, char *text, size_t room)
{
	list_ports(filter, ARRAY_SIZE(requirements), text, room);
}
