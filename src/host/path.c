/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses, from both ends' inventories, the pair of ports that a test will use. */
#include "host/path.h"

#include "result/result.h"
#include "util/text.h"

#include <stdio.h>
#include <string.h>

/* Eight rails can each be tried, and a fabric that is cut off still leaves probes for the next kind. */
enum { PROBES_PER_KIND = MAX_PROBES / 2 };

/* One end, and what the user asked of it. */
struct port_filter {
	int end;
	const struct inventory *inventory;
	const char *device, *interface;
	uint64_t gid;
	bool cm;
	bool over_ip; /* the choice is among network interfaces, for a provider such as tcp */
};

struct path_choice {
	const struct path_search *search;
	struct port_filter near, far;
	const char *near_provider, *far_provider; /* if it was named, or is the fallback */
	bool same_machine, fallback;
	struct error needs_verbs; /* held if an option rules libfabric out */
};

struct port_pair {
	const struct port *near, *far;
};

const char *device_provider(const char *device)
{
	return device && strncasecmp(device, "fi:", 3) == 0 ? device + 3 : NULL;
}

/* Of fi:PROVIDER/DOMAIN, the length without the domain. */
static int provider_length(const char *device)
{
	return (int)strcspn(device, "/");
}

static bool of_kind(const struct port_filter *side, const struct port *port)
{
	return side->over_ip == port_is_interface(port);
}

static bool has_name(const struct port *port, const char *name)
{
	if (strcasecmp(name, port->device) == 0 || strcasecmp(name, port_name(port).text) == 0)
		return true;
	return *port->adapter && (int)strlen(name) == provider_length(port->device) &&
	       strncasecmp(name, port->device, strlen(name)) == 0;
}

static bool named(const struct port_filter *side, const struct port *port)
{
	return !side->device || has_name(port, side->device);
}

static bool usable(UNUSED const struct port_filter *side, const struct port *port)
{
	return !*port->unusable;
}

static bool active(UNUSED const struct port_filter *side, const struct port *port)
{
	return port_is_active(port);
}

static bool on_interface(const struct port_filter *side, const struct port *port)
{
	return !side->interface || strcmp(side->interface, port->interface) == 0;
}

static bool has_gid(const struct port_filter *side, const struct port *port)
{
	return port->link == LINK_IP ||
	       (port->gid_index >= 0 && given_or(side->gid, port->gid_index) == (uint64_t)port->gid_index);
}

static bool addressed(const struct port_filter *side, const struct port *port)
{
	return *port->adapter || !(side->cm || port->link == LINK_IWARP) || ip_is_set(&port->address);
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
	{ has_gid, "no_path", "has no such GID",
	  "leave --gid and --peer-gid out, or give the port's interface an address" },
	{ addressed, "no_path", "has no IP address on its port, which rdma_cm needs",
	  "give the port's interface an address" },
};

static size_t requirements_met(const struct port_filter *side, const struct port *port)
{
	size_t passed = 0;

	while (passed < ARRAY_SIZE(requirements) && requirements[passed].passes(side, port))
		passed++;
	return passed;
}

static void list_ports(const struct port_filter *side, size_t passed, char *text, size_t room)
{
	for_each_port(port, side->inventory) {
		if (requirements_met(side, port) < passed)
			continue;
		text_append(text, room, "%s", *text ? ", " : "");
		port_describe(port, text, room);
	}
}

/* The user named a port that is down, and may have meant another. */
static void mention_active(const struct port_filter *side, char *text, size_t room)
{
	for_each_port(port, side->inventory) {
		if (of_kind(side, port) && usable(side, port) && port_is_active(port)) {
			text_append(text, room, ", but %s is active", port_name(port).text);
			return;
		}
	}
}

static int check_side(const struct port_filter *side, struct error *err)
{
	const struct inventory *inventory = side->inventory;
	const struct port *nearest = NULL;
	char asked[160] = "", ports[400] = "";
	size_t most = 0;

	for_each_port(port, inventory) {
		if (requirements_met(side, port) > most) {
			most = requirements_met(side, port);
			nearest = port;
		}
	}
	if (most == ARRAY_SIZE(requirements))
		return 0;
	if (error_held(err))
		return -1;
	err->end = side->end;
	if (!side->over_ip && !most && *inventory->driverless)
		return fail(err, "no_driver", driver_remedy, "%s has an RDMA adapter that it cannot use: %s",
			    inventory->host, inventory->driverless);
	if (!side->over_ip && !most && !side->device)
		return fail(err, "no_device", requirements[0].remedy, "%s has no RDMA device",
			    inventory->host);
	if (nearest && requirements[most].passes == usable && strcmp(nearest->unusable, PORT_LACKS_SRD) == 0)
		return fail(err, "no_device",
			    "name an EFA, leave the device out, or choose another --qp-type", "on %s, %s %s",
			    inventory->host, nearest->device, nearest->unusable);
	if (nearest && requirements[most].passes == usable)
		return fail(err, "no_driver", driver_remedy, "%s %s: %s %s", inventory->host,
			    requirements[most].lack, nearest->device, nearest->unusable);
	if (nearest && requirements[most].passes == on_interface && *nearest->adapter && !*nearest->interface)
		return fail(err, "no_path", "leave --interface out; --device chooses among such adapters",
			    "%s of %s does not use IP, so it is on no interface", nearest->device,
			    inventory->host);
	if (side->device)
		text_append(asked, sizeof asked, " %s", side->device);
	if (side->interface)
		text_append(asked, sizeof asked, " %s", side->interface);
	if (side->gid != UNSET)
		text_append(asked, sizeof asked, " GID %d", (int)side->gid);
	list_ports(side, MAX(most, 1), ports, sizeof ports);
	if (requirements[most].passes == active)
		mention_active(side, ports, sizeof ports);
	return fail(err, requirements[most].code, requirements[most].remedy, "%s %s%s%s; it has %s",
		    inventory->host, requirements[most].lack, *asked ? ":" : "", asked,
		    *ports ? ports : "none");
}

static bool same_kind(const struct port *a, const struct port *b)
{
	if (a->link != b->link || !*a->adapter != !*b->adapter)
		return false;
	return !*a->adapter || strncmp(a->device, b->device, provider_length(a->device) + 1) == 0;
}

static bool same_family(const struct in6_addr *a, const struct in6_addr *b)
{
	return ip_is_v4(a) == ip_is_v4(b) && ip_is_link_local(a) == ip_is_link_local(b);
}

static bool can_talk(const struct path_choice *c, const struct port *a, const struct port *b)
{
	if (!same_kind(a, b) || ip_is_loopback(&a->address) != ip_is_loopback(&b->address))
		return false;
	if (*a->adapter || (a->link == LINK_IB && !c->near.cm))
		return true;
	return same_family(&a->address, &b->address) && (c->same_machine || !ip_is_loopback(&a->address));
}

static double pair_gbps(const struct port *a, const struct port *b)
{
	return MIN(port_rank_gbps(a), port_rank_gbps(b));
}

static bool has_failed(const struct path_search *search, const struct port *a, const struct port *b)
{
	unsigned of_this_kind = 0;

	for (unsigned i = 0; i < search->failure_count; i++) {
		const struct path_failure *failure = &search->failures[i];
		bool near = port_is_same(failure->near, a), far = port_is_same(failure->far, b);

		if ((near && far) || (near && failure->near_at_fault) || (far && failure->far_at_fault))
			return true;
		of_this_kind +=
			(same_kind(failure->near, a) || (port_is_roce(failure->near) && port_is_roce(a))) &&
			pair_gbps(failure->near, failure->far) == pair_gbps(a, b);
	}
	return of_this_kind >= PROBES_PER_KIND;
}

/* Why @port is taken only when there is no other, or NULL. */
static const char *drawback(const struct path_choice *c, const struct port *port)
{
	if (*port->adapter && error_held(&c->needs_verbs))
		return c->needs_verbs.message;
	if (*port->adapter && c->search->connects)
		return "it has no connections to time";
	if (c->search->needs_address && !ip_is_set(&port->address))
		return "it has no IP address, which rdma_cm needs";
	return NULL;
}

static bool carries_control(const struct port *port, const struct port_filter *side)
{
	return ip_is_set(&port->address) && ip_equal(&port->address, &side->inventory->control);
}

/* Separate InfiniBand subnets often have one prefix and one sm_lid, so only a probe can tell them apart. */
static bool may_share_subnet(const struct port *a, const struct port *b)
{
	if (a->link == LINK_IB)
		return ip_shares_prefix(&a->gid, &b->gid, 64);
	return ip_shares_prefix(&a->address, &b->address, a->prefix_bits);
}

int common_bits(const struct in6_addr *a, const struct in6_addr *b)
{
	int bits = 0;

	while (bits < 128 && ip_shares_prefix(a, b, bits + 1))
		bits++;
	return bits;
}

static bool is_automatic(const struct path_choice *c)
{
	return !c->near.device && !c->far.device && !c->near.interface;
}

static int compare_names(const struct port *a, const struct port *b)
{
	return strverscmp(port_name(a).text, port_name(b).text);
}

/* Each entry outranks all that follow it, and more is better. */
struct pair_score {
	double entries[18];
};

/* With a port named at one end, the other end's is the one that faces it, and not the fastest. */
static struct pair_score score_pair(const struct path_choice *c, struct port_pair pair,
				    struct port_pair rival)
{
	const struct port *a = pair.near, *b = pair.far;
	const struct in6_addr *dialled = &c->far.inventory->control;
	bool near_is_free = !c->near.device && !c->near.interface && c->near.gid == UNSET;
	bool addressed =
		ip_is_set(&a->address) && ip_is_set(&b->address) && same_family(&a->address, &b->address);

	return (struct pair_score){ {
		!drawback(c, a) && !drawback(c, b),
		is_automatic(c) ? pair_gbps(a, b) : 0,
		*a->adapter != '\0',
		c->search->connects && addressed,
		a->link == LINK_IB || !ip_is_link_local(&a->address),
		a->link != LINK_ROCE_V1,
		near_is_free && carries_control(b, &c->far),
		may_share_subnet(a, b),
		!c->far.device && carries_control(a, &c->near),
		ip_is_loopback(&a->address) == (!ip_is_set(dialled) || ip_is_loopback(dialled)),
		port_is_same(a, b),
		pair_gbps(a, b),
		carries_control(a, &c->near),
		/* Routed rails share no subnet, but each tends to have a block of addresses. */
		port_is_roce(a) && !is_automatic(c) && !port_is_same(a, b)
			? common_bits(&a->address, &b->address)
			: 0,
		-compare_names(a, rival.near),
		-compare_names(b, rival.far),
		strcmp(a->interface, b->interface) == 0,
		ip_is_v4(&a->address),
	} };
}

static bool is_better(const struct path_choice *c, struct port_pair pair, struct port_pair best)
{
	struct pair_score ours = score_pair(c, pair, best), theirs = score_pair(c, best, pair);

	for (size_t i = 0; i < ARRAY_SIZE(ours.entries); i++)
		if (ours.entries[i] != theirs.entries[i])
			return ours.entries[i] > theirs.entries[i];
	return false;
}

static bool passes(const struct port_filter *side, const struct port *port)
{
	return requirements_met(side, port) == ARRAY_SIZE(requirements);
}

static int choose_pair(const struct path_choice *c, struct port_pair *best, struct error *err)
{
	const struct inventory *ours = c->near.inventory, *theirs = c->far.inventory;
	char near_ports[400] = "", far_ports[400] = "";

	for_each_port(b, theirs) {
		if (!passes(&c->far, b))
			continue;
		for_each_port(a, ours)
			if (can_talk(c, a, b) && passes(&c->near, a) && !has_failed(c->search, a, b) &&
			    (!best->near || is_better(c, (struct port_pair){ a, b }, *best)))
				*best = (struct port_pair){ a, b };
	}
	if (best->near)
		return 0;
	list_ports(&c->near, ARRAY_SIZE(requirements), near_ports, sizeof near_ports);
	list_ports(&c->far, ARRAY_SIZE(requirements), far_ports, sizeof far_ports);
	return fail(err, "no_path", "give both ends the same kind of link, and addresses of one family",
		    "no port of %s matches one of %s: %s against %s", ours->host, theirs->host, near_ports,
		    far_ports);
}

/* Whether it lists an adapter of that @name, or with NULL any. */
static bool lists_adapter(const struct inventory *inventory, const char *name)
{
	for_each_port(port, inventory)
		if (!port_is_interface(port) && (!name || has_name(port, name)))
			return true;
	return false;
}

static bool has_adapter(const struct inventory *inventory)
{
	return lists_adapter(inventory, NULL) || *inventory->provider || *inventory->driverless;
}

/* With no device named: the provider to use if the adapters are not listed, or NULL. */
static const char *default_provider(struct path_choice *c)
{
	const struct inventory *near = c->near.inventory, *far = c->far.inventory;

	if (*near->provider && strcmp(near->provider, far->provider) == 0 && !lists_adapter(far, NULL))
		return near->provider;
	if (has_adapter(near) || has_adapter(far))
		return NULL;
	bool is_local = c->same_machine && !ip_is_set(&near->control) && !ip_is_set(&far->control);

	c->fallback = true;
	return is_local ? "shm" : "tcp";
}

static void choice_init(struct path_choice *c, const struct path_search *search)
{
	const struct settings *s = search->settings;
	const struct inventory *near = search->near, *far = search->far;
	const char *ours = s->device ?: s->peer_device, *theirs = s->peer_device ?: s->device;

	*c = (struct path_choice){
		.search = search,
		.near = { END_NEAR, near, s->device, s->interface, s->gid, s->cm },
		.far = { END_FAR, far, s->peer_device, NULL, s->peer_gid, s->cm },
		.near_provider = device_provider(ours),
		.far_provider = device_provider(theirs),
		.same_machine = *near->machine && strcmp(near->machine, far->machine) == 0,
	};
	if (!ours)
		c->near_provider = c->far_provider = default_provider(c);
	if (!c->near_provider) {
		if (*near->provider)
			settings_check_fabric(s, "libfabric", &c->needs_verbs);
	} else if (ours && lists_adapter(near, ours) && lists_adapter(far, theirs)) {
		c->near.device = ours;
		c->far.device = theirs;
	} else {
		c->near.device = c->far.device = NULL;
		c->near.over_ip = c->far.over_ip = true;
	}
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
	if (check_side(&c.near, err) || check_side(&c.far, err) || choose_pair(&c, &best, err))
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

/* Whether the other end has a port that could have served with @port, so that only a probe ruled it out. */
static bool has_partner(const struct path_choice *c, const struct port_filter *side, const struct port *port,
			const struct port *used)
{
	const struct port_filter *other = side == &c->near ? &c->far : &c->near;

	for_each_port(peer, other->inventory)
		if (passes(side, port) && passes(other, peer) && !drawback(c, port) && !drawback(c, peer) &&
		    can_talk(c, port, peer) && port_outranks(peer, used))
			return true;
	return false;
}

/* Why @port, which has no partner, is not used. The answer may be in @text. */
static const char *explain_unused(const struct path_choice *c, const struct port_filter *side,
				  const struct port *port, char *text, size_t room)
{
	const struct inventory *other = side == &c->near ? c->far.inventory : c->near.inventory;

	if (*port->unusable)
		return text_format(text, room, "it %s", port->unusable);
	if (!port_is_active(port))
		return text_format(text, room, "it is %s", port->state);
	if (port->link != LINK_IP && port->gid_index < 0)
		return "it has no GID in this network namespace";
	if (!has_gid(side, port))
		return text_format(text, room, "it has no GID %d", (int)side->gid);
	if (!addressed(side, port))
		return "it has no IP address, which rdma_cm needs";
	return drawback(c, port)
		       ?: text_format(text, room, "%s has no usable port of that kind and speed",
				      other->host);
}

static struct port_name with_rate(const struct port *port)
{
	struct port_name name = port_name(port);

	if (*port->adapter)
		TEXT_COPY(name.text, port->adapter);
	if (port->gbps)
		text_append(name.text, sizeof name.text, " (%g Gb/s)", port->gbps);
	return name;
}

static const char faster_remedy[] = "run 'rdmameter doctor', or name the port that you mean with --device";

/* The fastest port of one end stands for all that outrank the one in use. */
static void warn_of_end(const struct path_choice *c, const struct port_filter *side, const struct port *used,
			json_t *result)
{
	const struct port *fastest = used;
	char reason[160];

	for_each_port(port, side->inventory) {
		if (port_is_interface(port) || !port_outranks(port, used) || port_outranks(fastest, port))
			continue;
		int order = port_outranks(port, fastest) ? -1 : compare_names(port, fastest);

		if (order < 0 || (!order && requirements_met(side, port) > requirements_met(side, fastest)))
			fastest = port;
	}
	if (fastest != used && !has_partner(c, side, fastest, used))
		result_warn_of(result, "faster_port", faster_remedy, "%s uses %s and not %s: %s",
			       side->inventory->host, with_rate(used).text, with_rate(fastest).text,
			       explain_unused(c, side, fastest, reason, sizeof reason));
}

/*
 * A port that is down tells no true rate. An uncabled second port is common, but when most ports are down,
 * what is left may well be the management port.
 */
static void warn_of_down(const struct inventory *inventory, const struct port *used, json_t *result)
{
	const struct port *first = NULL, *last = NULL;
	unsigned up = 0, down = 0;

	for_each_port(port, inventory) {
		if (port->link == LINK_IP || *port->unusable || (last && port_is_same(last, port)))
			continue;
		last = port;
		if (port_is_active(port)) {
			up++;
			continue;
		}
		down++;
		if (!first || compare_names(port, first) < 0)
			first = port;
	}
	if (down > up && !*used->adapter)
		result_warn_of(
			result, "faster_port", faster_remedy,
			"%s uses %s, but %s and %u more of its ports are not active, and may be faster",
			inventory->host, with_rate(used).text, port_name(first).text, down - 1);
}

void path_search_warn(const struct path_search *search, const struct path *path, json_t *result)
{
	const struct path_failure *first = search->failures;
	const char *others = search->failure_count > 1
				     ? FORMAT("; %u pairs of ports failed in all", search->failure_count)
				     : "";
	struct path_choice c;

	choice_init(&c, search);
	if (is_automatic(&c) && !c.near.over_ip) {
		warn_of_end(&c, &c.near, &path->near, result);
		warn_of_end(&c, &c.far, &path->far, result);
		warn_of_down(search->near, &path->near, result);
		warn_of_down(search->far, &path->far, result);
	}
	if (search->failure_count)
		result_warn_of(result, "faster_port", faster_remedy,
			       "the test runs from %s to %s, and not from %s to %s: %s%s",
			       with_rate(&path->near).text, with_rate(&path->far).text,
			       with_rate(first->near).text, with_rate(first->far).text, first->reason,
			       others);
}
