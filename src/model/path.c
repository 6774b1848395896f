/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses, from both ends' inventories, the pair of ports that a test will use. */
#include "model/path.h"

#include "model/text.h"

#include <stdio.h>
#include <string.h>

/* One end, and what the user asked of it. */
struct side {
	int end;
	const struct inventory *inventory;
	const char *device, *interface;
	uint64_t gid;
	bool verbs, cm;
};

const char *device_provider(const char *device)
{
	return device && strncasecmp(device, "fi:", 3) == 0 ? device + 3 : NULL;
}

static bool of_kind(const struct side *side, const struct port *port)
{
	return side->verbs == (port->link != LINK_IP);
}

static bool named(const struct side *side, const struct port *port)
{
	char with_number[sizeof port->device + 16];

	snprintf(with_number, sizeof with_number, "%s:%d", port->device, port->number);
	return !side->verbs || !side->device || strcasecmp(side->device, port->device) == 0 ||
	       strcasecmp(side->device, with_number) == 0;
}

static bool active(const struct side *side, const struct port *port)
{
	(void)side;
	return port_is_active(port);
}

static bool on_interface(const struct side *side, const struct port *port)
{
	return !side->interface || strcmp(side->interface, port->interface) == 0;
}

static bool has_gid(const struct side *side, const struct port *port)
{
	return !side->verbs ||
	       (port->gid_index >= 0 && given_or(side->gid, port->gid_index) == (uint64_t)port->gid_index);
}

static bool addressed(const struct side *side, const struct port *port)
{
	return !(side->cm || port->link == LINK_IWARP) || ip_is_set(&port->address);
}

/* A port must pass all of these. The first that no port passes is the one to complain of. */
static const struct sieve {
	bool (*passes)(const struct side *, const struct port *);
	const char *code, *lack, *remedy;
} sieves[] = {
	{ of_kind, "no_device", "has no such device",
	  "check 'ibv_devices' there, or test plain TCP with --device fi:tcp" },
	{ named, "no_device", "has no such device", "name one of those, or leave the device out" },
	{ active, "port_down", "has no active port",
	  "check the cable, the switch and, on InfiniBand, the subnet manager" },
	{ on_interface, "no_path", "has no usable port on that interface",
	  "check --interface against 'ip address'" },
	{ has_gid, "no_path", "has no such GID",
	  "leave --gid and --peer-gid out, or give the port's interface an address" },
	{ addressed, "no_path", "has no IP address on its port, which rdma_cm needs",
	  "give the port's interface an address" },
};

static size_t sieves_passed(const struct side *side, const struct port *port)
{
	size_t passed = 0;

	while (passed < ARRAY_SIZE(sieves) && sieves[passed].passes(side, port))
		passed++;
	return passed;
}

static void list_ports(const struct side *side, size_t passed, char *text, size_t room)
{
	const struct inventory *inventory = side->inventory;
	const char *separator = "";

	for (unsigned i = 0; i < inventory->port_count; i++) {
		if (sieves_passed(side, &inventory->ports[i]) >= passed) {
			text_append(text, room, "%s", separator);
			port_describe(&inventory->ports[i], text, room);
			separator = ", ";
		}
	}
}

static int check_side(const struct side *side, struct error *err)
{
	const struct inventory *inventory = side->inventory;
	char asked[160] = "", ports[400] = "";
	size_t most = 0;

	for (unsigned i = 0; i < inventory->port_count; i++)
		most = MAX(most, sieves_passed(side, &inventory->ports[i]));
	if (most == ARRAY_SIZE(sieves))
		return 0;
	err->end = side->end;
	if (side->verbs && !most && *inventory->driverless)
		return fail(err, "no_driver",
			    "load its kernel modules, install ibverbs-providers, and check access to "
			    "/dev/infiniband",
			    "%s has an RDMA adapter that it cannot use: %s", inventory->host,
			    inventory->driverless);
	if (side->verbs && !most && !side->device)
		return fail(err, "no_device", sieves[0].remedy, "%s has no RDMA device", inventory->host);
	if (side->device)
		text_append(asked, sizeof asked, " %s", side->device);
	if (side->interface)
		text_append(asked, sizeof asked, " %s", side->interface);
	if (side->gid != UNSET)
		text_append(asked, sizeof asked, " GID %d", (int)side->gid);
	list_ports(side, MAX(most, 1), ports, sizeof ports);
	return fail(err, sieves[most].code, sieves[most].remedy, "%s %s%s%s; it has %s", inventory->host,
		    sieves[most].lack, *asked ? ":" : "", asked, *ports ? ports : "none");
}

static bool can_talk(const struct port *a, const struct port *b, const struct side *near, bool same_machine)
{
	if (a->link != b->link || ip_is_loopback(&a->address) != ip_is_loopback(&b->address))
		return false;
	if (a->link == LINK_IB && !near->cm)
		return true;
	return ip_is_v4(&a->address) == ip_is_v4(&b->address) &&
	       ip_is_link_local(&a->address) == ip_is_link_local(&b->address) &&
	       (same_machine || !ip_is_loopback(&a->address));
}

static bool carries_control(const struct port *port, const struct inventory *inventory)
{
	return ip_is_set(&port->address) && ip_equal(&port->address, &inventory->control);
}

/* Each test outranks all that follow it. */
static unsigned merit(const struct port *a, const struct port *b, const struct inventory *near,
		      const struct inventory *far, bool steered)
{
	bool ib = a->link == LINK_IB;
	const bool tests[] = {
		true,
		ib || !ip_is_link_local(&a->address),
		a->link != LINK_ROCE_V1,
		!steered && carries_control(b, far),
		ib ? ip_shares_prefix(&a->gid, &b->gid, 64) && a->sm_lid == b->sm_lid
		   : ip_shares_prefix(&a->address, &b->address, a->prefix_bits),
		carries_control(a, near),
		ip_is_loopback(&a->address) == (!ip_is_set(&far->control) || ip_is_loopback(&far->control)),
		strcmp(a->device, b->device) == 0 && a->number == b->number,
		strcmp(a->interface, b->interface) == 0,
		ip_is_v4(&a->address),
	};
	unsigned score = 0;

	for (size_t i = 0; i < ARRAY_SIZE(tests); i++)
		score = score << 1 | tests[i];
	return score;
}

static int choose_pair(struct path *path, const struct side *near, const struct side *far, struct error *err)
{
	/* With a port named at this end, the one that carries the control connection there is no clue. */
	bool steered = near->interface || (near->verbs && near->device) || near->gid != UNSET;
	const struct inventory *ours = near->inventory, *theirs = far->inventory;
	char near_ports[400] = "", far_ports[400] = "";
	unsigned best = 0;

	for (const struct port *b = theirs->ports; b < theirs->ports + theirs->port_count; b++) {
		if (sieves_passed(far, b) < ARRAY_SIZE(sieves))
			continue;
		for (const struct port *a = ours->ports; a < ours->ports + ours->port_count; a++) {
			unsigned score = merit(a, b, ours, theirs, steered);
			bool faster = MIN(a->gbps, b->gbps) > MIN(path->near.gbps, path->far.gbps);

			if ((score > best || (score == best && faster)) &&
			    can_talk(a, b, near, path->same_machine) &&
			    sieves_passed(near, a) == ARRAY_SIZE(sieves)) {
				best = score;
				path->near = *a;
				path->far = *b;
				path->far_index = b - theirs->ports;
			}
		}
	}
	if (best)
		return 0;
	list_ports(near, ARRAY_SIZE(sieves), near_ports, sizeof near_ports);
	list_ports(far, ARRAY_SIZE(sieves), far_ports, sizeof far_ports);
	return fail(err, "no_path", "give both ends the same kind of link, and addresses of one family",
		    "no port of %s matches one of %s: %s against %s", ours->host, theirs->host, near_ports,
		    far_ports);
}

static bool has_verbs(const struct inventory *inventory)
{
	for (unsigned i = 0; i < inventory->port_count; i++)
		if (inventory->ports[i].link != LINK_IP)
			return true;
	return false;
}

static bool has_adapter(const struct inventory *inventory)
{
	return has_verbs(inventory) || *inventory->provider || *inventory->driverless;
}

/* The libfabric provider to use when no device is named, or NULL for verbs. */
static const char *default_provider(struct path *path, const struct inventory *near,
				    const struct inventory *far)
{
	if (!has_verbs(near) && *near->provider && strcmp(near->provider, far->provider) == 0)
		return near->provider;
	if (has_adapter(near) || has_adapter(far))
		return NULL;
	path->fallback = true;
	return path->same_machine && !ip_is_set(&near->control) && !ip_is_set(&far->control) ? "shm" : "tcp";
}

unsigned names_in(const char *list)
{
	unsigned count = 1;

	for (; list && (list = strchr(list, ',')); list++)
		count++;
	return count;
}

unsigned rails_named(const struct settings *settings)
{
	return MAX(names_in(settings->device), names_in(settings->peer_device));
}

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

int path_choose(struct path *path, const struct inventory *near, const struct inventory *far,
		const struct settings *s, struct error *err)
{
	const char *ours = device_provider(s->device ?: s->peer_device);
	const char *theirs = device_provider(s->peer_device ?: s->device);

	*path = (struct path){ .same_machine = *near->machine && strcmp(near->machine, far->machine) == 0 };
	if (!ours != !theirs)
		return fail(err, "usage", NULL, "--device and --peer-device must both be verbs, or both fi:");
	if (!s->device && !s->peer_device)
		ours = theirs = default_provider(path, near, far);

	const struct side sides[] = {
		{ END_NEAR, near, ours ? NULL : s->device, s->interface, s->gid, !ours, s->cm },
		{ END_FAR, far, ours ? NULL : s->peer_device, NULL, s->peer_gid, !ours, s->cm },
	};

	if (check_side(&sides[0], err) || check_side(&sides[1], err) ||
	    choose_pair(path, &sides[0], &sides[1], err))
		return -1;
	if (!ours)
		return 0;
	snprintf(path->near.device, sizeof path->near.device, "fi:%s", ours);
	snprintf(path->far.device, sizeof path->far.device, "fi:%s", theirs);
	return settings_check_fabric(s, path->near.device, err);
}
