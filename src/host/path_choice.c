/* SPDX-License-Identifier: BSD-2-Clause */
/* Ranks the pairs of ports that two ends could use. */
#include "host/path_choice.h"

#include "result/result.h"
#include "util/text.h"

/* Eight rails can each be tried, and a fabric that is cut off still leaves probes for the next kind. */
enum { PROBES_PER_KIND = MAX_PROBES / 2 };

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

bool choice_can_talk(const struct path_choice *c, const struct port *a, const struct port *b)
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

const char *choice_drawback(const struct path_choice *c, const struct port *port)
{
	if (*port->adapter && error_held(&c->needs_verbs))
		return c->needs_verbs.message;
	if (*port->adapter && c->search->connects)
		return "it has no connections to time";
	if (c->search->needs_address && !ip_is_set(&port->address))
		return "it has no IP address, which rdma_cm needs";
	return NULL;
}

static bool carries_control(const struct port *port, const struct port_filter *filter)
{
	return ip_is_set(&port->address) && ip_equal(&port->address, &filter->inventory->control);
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

bool choice_is_automatic(const struct path_choice *c)
{
	return !c->near.device && !c->far.device && !c->near.interface;
}

int port_compare_names(const struct port *a, const struct port *b)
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
		!choice_drawback(c, a) && !choice_drawback(c, b),
		choice_is_automatic(c) ? pair_gbps(a, b) : 0,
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
		port_is_roce(a) && !choice_is_automatic(c) && !port_is_same(a, b)
			? common_bits(&a->address, &b->address)
			: 0,
		-port_compare_names(a, rival.near),
		-port_compare_names(b, rival.far),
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

int choice_best_pair(const struct path_choice *c, struct port_pair *best, struct error *err)
{
	const struct inventory *ours = c->near.inventory, *theirs = c->far.inventory;
	char near_ports[400] = "", far_ports[400] = "";

	for_each_port(b, theirs) {
		if (!filter_passes(&c->far, b))
			continue;
		for_each_port(a, ours)
			if (choice_can_talk(c, a, b) && filter_passes(&c->near, a) &&
			    !has_failed(c->search, a, b) &&
			    (!best->near || is_better(c, (struct port_pair){ a, b }, *best)))
				*best = (struct port_pair){ a, b };
	}
	if (best->near)
		return 0;
	filter_list_passing(&c->near, near_ports, sizeof near_ports);
	filter_list_passing(&c->far, far_ports, sizeof far_ports);
	return fail(err, "no_path", "give both ends the same kind of link, and addresses of one family",
		    "no port of %s matches one of %s: %s against %s", ours->host, theirs->host, near_ports,
		    far_ports);
}

/* Whether it lists an adapter of that @name, or with NULL any. */
static bool lists_adapter(const struct inventory *inventory, const char *name)
{
	for_each_port(port, inventory)
		if (!port_is_interface(port) && (!name || port_has_name(port, name)))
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

void choice_init(struct path_choice *c, const struct path_search *search)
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
