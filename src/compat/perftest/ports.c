/* SPDX-License-Identifier: BSD-2-Clause */
/* Narrows this host's ports to those that perftest's options allow. */
#include "compat/perftest/ports.h"

#include "compat/perftest/output.h"
#include "host/path.h"
#include "util/text.h"

#include <stdio.h>
#include <string.h>

typedef bool port_filter(const struct port *port, const void *wanted);

static bool is_verbs(const struct port *port)
{
	return port->link != LINK_IP && !*port->unusable;
}

/* Returns false, and changes nothing, if no port passes. */
static bool keep(struct inventory *inventory, port_filter *passes, const void *wanted)
{
	unsigned kept = 0;

	for (unsigned i = 0; i < inventory->port_count; i++)
		if (is_verbs(&inventory->ports[i]) && passes(&inventory->ports[i], wanted))
			inventory->ports[kept++] = inventory->ports[i];
	inventory->port_count = kept ?: inventory->port_count;
	return kept;
}

static bool is_named(const struct port *port, const void *wanted)
{
	const struct port *named = wanted;

	return (!*named->device || strcasecmp(port->device, named->device) == 0) &&
	       (!named->number || port->number == named->number) &&
	       (named->gid_index < 0 || port->gid_index == named->gid_index);
}

static bool has_address(const struct port *port, const void *wanted)
{
	return ip_equal(&port->address, wanted);
}

static bool is_of_family(const struct port *port, const void *ipv6)
{
	return ip_is_v4(&port->gid) != *(const bool *)ipv6;
}

/* The path from this host to itself is refused for the same reasons as any other, and in the same words. */
static int choose(const struct inventory *inventory, const char *device, uint64_t gid, bool cm,
		  struct port *port, struct error *err)
{
	/* With no device named at either end, a host that has none would fall back to libfabric. */
	const char *any = inventory->port_count ? inventory->ports[inventory->port_count - 1].device : "";
	const struct settings settings = {
		.device = device, .peer_device = device ?: any, .gid = gid, .peer_gid = gid, .cm = cm
	};
	struct path path;

	if (path_choose(&path, inventory, inventory, &settings, err) == 0) {
		*port = path.near;
		return 0;
	}
	if (error_is(err, "no_device") || (error_is(err, "no_path") && gid != UNSET))
		TEXT_COPY(err->remedy, "check -d, -i and -x against 'ibv_devinfo -v'");
	return -1;
}

/* The verbs device of that name, or with NULL the first; NULL if there is none. */
static const char *find_device(const struct inventory *inventory, const char *name)
{
	for_each_port(port, inventory)
		if (is_verbs(port) && (!name || strcasecmp(port->device, name) == 0))
			return port->device;
	return NULL;
}

/* perftest's protocol and options are those of verbs queue pairs, which such an adapter lacks. */
static int refuse_libfabric(const struct inventory *inventory, const char *device, struct error *err)
{
	for_each_port(port, inventory)
		if (*port->adapter &&
		    (!device || strcasecmp(device, port->adapter) == 0 || device_provider(device)))
			return fail(err, "no_device", "measure it with 'rdmameter bw' or 'rdmameter lat'",
				    "%s of %s is an RDMA adapter that needs libfabric, and this command uses "
				    "only verbs",
				    port->adapter, inventory->host);
	return 0;
}

/* Of the device that is named, or else of all. */
static int require_efa(const struct inventory *inventory, const char *device, struct error *err)
{
	for_each_port(port, inventory)
		if (port->link == LINK_EFA && (!device || strcasecmp(device, port->device) == 0))
			return 0;
	return fail(err, "no_device", "check -d and -c", "-c SRD needs an EFA, and %s has none%s%.80s",
		    inventory->host, device ? " named " : "", device ?: "");
}

/* The default stays perftest's, the first device, since that is where perftest looks for us. */
static void warn_of_faster(const struct inventory *inventory, const char *device)
{
	const struct port *used = NULL, *fastest = NULL;

	for_each_port(port, inventory) {
		if (port_is_interface(port) || !port_is_active(port) || *port->unusable)
			continue;
		if (!used && strcmp(port->device, device) == 0)
			used = port;
		if (!fastest || port->gbps > fastest->gbps ||
		    (port->gbps == fastest->gbps && strverscmp(port->device, fastest->device) < 0))
			fastest = port;
	}
	if (used && fastest->gbps > used->gbps)
		output_warn("%s (%g Gb/s) is the first device, but %s has %g Gb/s: %s", device, used->gbps,
			    *fastest->adapter ? fastest->adapter : fastest->device, fastest->gbps,
			    *fastest->adapter ? "'rdmameter bw' measures that" : "name it with -d");
}

static void force_link(struct inventory *inventory, enum forced_link link)
{
	for (struct port *port = inventory->ports; link && port < inventory->ports + inventory->port_count;
	     port++)
		if (port->link != LINK_EFA && (port->link == LINK_IB) != (link == FORCED_IB))
			port->link = link == FORCED_IB ? LINK_IB : LINK_ROCE_V1;
}

int ports_keep_named(struct inventory *inventory, const struct options *o, struct error *err)
{
	if (qp_types[o->qp_type].needs_efa && inventory_has_efa(inventory))
		inventory_keep_efas(inventory);
	const char *device = o->device ?: find_device(inventory, NULL);
	uint64_t gid = o->cm_queues ? UNSET : o->gid_index;
	struct port named = { .number = (int)given_or(o->ib_port, !o->cm_queues), .gid_index = (int)gid },
		    port;

	if (!find_device(inventory, device) && refuse_libfabric(inventory, device, err))
		return -1;
	if (qp_types[o->qp_type].needs_efa && require_efa(inventory, o->device, err))
		return -1;
	if (device && !o->device && !o->cm_queues)
		warn_of_faster(inventory, device);
	/* With -R, and no device named, it is the route that chooses. */
	if (device && (o->device || !o->cm_queues))
		TEXT_COPY(named.device, device);
	const char *name = FORMAT(named.number ? "%s:%d" : "%s", named.device, named.number);

	if ((*named.device || !device) &&
	    choose(inventory, device ? name : NULL, gid, o->cm_queues, &port, err))
		return -1;
	if (!keep(inventory, is_named, &named))
		return fail(err, "no_device", NULL, "%s has no such port", inventory->host);
	if (inventory->ports[0].link == LINK_IWARP && !o->cm_queues)
		return fail(err, "usage", NULL, "%s is an iWARP device, which needs -R", named.device);
	if (inventory->ports[0].link == LINK_EFA && !qp_types[o->qp_type].datagram)
		return fail(err, "usage", "give -c SRD, or measure it with 'rdmameter bw' or 'rdmameter lat'",
			    "%s is an EFA, which has no %s queue pairs", inventory->ports[0].device,
			    qp_types[o->qp_type].label);
	force_link(inventory, o->forced_link);
	if (o->multicast && inventory->ports[0].link == LINK_IB)
		return fail(
			err, "usage", NULL,
			"--mcg is not supported on InfiniBand, where it needs a join at the subnet manager");
	for (unsigned i = 0; !o->cm_queues && i < inventory->port_count; i++)
		inventory->ports[i].mtu = (int)MIN((uint64_t)inventory->ports[i].mtu, o->mtu);
	return 0;
}

bool ports_have_address(const struct inventory *inventory, const struct in6_addr *ip)
{
	for_each_port(port, inventory)
		if (is_verbs(port) && has_address(port, ip))
			return true;
	return false;
}

int ports_keep_connected(struct inventory *inventory, struct error *err)
{
	if (keep(inventory, has_address, &inventory->control))
		return 0;
	return fail(err, "wrong_device",
		    "give the client the address of the device that -d names, or leave -d out",
		    "rdma_cm connected at %s, which is not an address of %s:%d",
		    ip_show(&inventory->control).text, inventory->ports[0].device,
		    inventory->ports[0].number);
}

void ports_prefer_family(struct inventory *inventory, bool ipv6)
{
	keep(inventory, is_of_family, &ipv6);
}

int ports_choose(const struct inventory *inventory, struct port *port, struct error *err)
{
	return choose(inventory, NULL, UNSET, false, port, err);
}

const struct port *ports_source_for(const struct inventory *inventory, const struct in6_addr *ip)
{
	const struct port *found = NULL;

	for_each_port(port, inventory) {
		if (!ip_is_set(&port->address) || ip_is_v4(&port->address) != ip_is_v4(ip) ||
		    ip_is_link_local(&port->address) != ip_is_link_local(ip))
			continue;
		if (ip_shares_prefix(&port->address, ip, port->prefix_bits))
			return port;
		found = found ?: port;
	}
	return found;
}
