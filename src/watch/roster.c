/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the list of hosts, resolves the few that matter here, and adds and removes peers. */
#include "watch/roster.h"

#include "fabric/read/read.h"
#include "util/fatal.h"
#include "util/text.h"
#include "watch/lookup.h"
#include "watch/plan.h"
#include "watch/routes.h"

#include <malloc.h>
#include <string.h>
#include <unistd.h>

#define GUEST_FOR_NS (120 * SECOND)

enum { TIMEOUTS_BETWEEN_LOOKUPS = 30 };

static bool is_own_address(const struct in6_addr *ip)
{
	for_each_ifaddr(at) {
		struct in6_addr own = ip_from_socket(at->ifa_addr);

		if (ip_equal(&own, ip))
			return true;
	}
	return false;
}

static bool same_without_domain(const char *a, const char *b)
{
	size_t length = strcspn(a, ".");

	return length == strcspn(b, ".") && strncasecmp(a, b, length) == 0;
}

static ssize_t find_by_name(const struct hostlist *hosts, const char *name)
{
	ssize_t found = plan_find_host(hosts, name);
	struct in6_addr ip;

	for (size_t i = 0; found < 0 && i < hosts->count; i++)
		if (same_without_domain(hosts->names[i], name) && !ip_parse(hosts->names[i], &ip))
			found = (ssize_t)i;
	return found;
}

static ssize_t find_by_address(const struct hostlist *hosts)
{
	for_each_ifaddr(at) {
		struct in6_addr own = ip_from_socket(at->ifa_addr);
		ssize_t found = plan_find_host(hosts, ip_show(&own).text);

		if (ip_is_set(&own) && found >= 0)
			return found;
	}
	return -1;
}

static ssize_t find_self(const struct hostlist *hosts, const char *given, struct error *err)
{
	char name[HOSTLIST_MAX_NAME + 1] = "";

	gethostname(name, sizeof name - 1);
	ssize_t self = find_by_name(hosts, given ?: name);

	if (self < 0 && !given)
		self = find_by_address(hosts);
	if (self < 0)
		return fail(err, "usage", "add it, or give its name in the list with --name",
			    "this host, %.80s, is not in --hosts", given ?: name);
	return self;
}

int roster_read(struct roster *roster, struct agent *agent, struct error *err)
{
	struct hostlist hosts;

	if (hostlist_open(&hosts, agent->request->hosts, err))
		return -1;
	plan_sort_hosts(&hosts);
	ssize_t self = find_self(&hosts, agent->request->name, err);

	if (self < 0) {
		hostlist_close(&hosts);
		return -1;
	}
	struct host_addresses *addresses = new_array(hosts.count, struct host_addresses);

	addresses[self] = lookup_and_wait(hosts.names[self]);
	roster_close(roster);
	*roster = (struct roster){ hosts, self, addresses };
	agent_lock(agent);
	TEXT_COPY(agent->name, hosts.names[self]);
	agent->host_count = hosts.count;
	agent_unlock(agent);
	return 0;
}

void roster_close(struct roster *roster)
{
	hostlist_close(&roster->hosts);
	free(roster->addresses);
}

/* Gives what is known now, and has it looked up if that is old. */
static const struct host_addresses *resolve(struct roster *roster, const struct agent *agent, size_t host)
{
	struct host_addresses *known = &roster->addresses[host];
	uint64_t valid_ns = TIMEOUTS_BETWEEN_LOOKUPS * agent->request->timeout_ns;

	if (!known->resolved_ns || rdmm_monotonic_ns() - known->resolved_ns >= valid_ns)
		lookup_start(roster->hosts.names[host], known);
	return known;
}

static void take_lookups(struct roster *roster)
{
	char name[HOSTLIST_MAX_NAME + 1];
	struct host_addresses found;

	while (lookup_take(name, &found)) {
		ssize_t host = plan_find_host(&roster->hosts, name);

		if (host >= 0 && found.count)
			roster->addresses[host] = found;
		else if (host >= 0)
			roster->addresses[host].resolved_ns = found.resolved_ns;
	}
}

/* Debian gives a host's own name a loopback address, which no other host would use. */
static bool is_usable(const struct in6_addr *ip, const char *name)
{
	if (ip_is_loopback(ip))
		return ip_parse(name, &(struct in6_addr){ 0 });
	return !ip_is_link_local(ip) && is_own_address(ip);
}

void roster_own_address(const struct roster *roster, struct in6_addr *address)
{
	const struct host_addresses *own = &roster->addresses[roster->self];

	/* DNS may give several in any order. */
	if (!own->count || (addresses_have(own, address) && is_own_address(address)))
		return;
	*address = in6addr_any;
	for (unsigned i = 0; i < own->count && !ip_is_set(address); i++)
		if (is_usable(&own->ip[i], roster->hosts.names[roster->self]))
			*address = own->ip[i];
}

static struct watch_peer *add_peer(struct agent *agent, const char *name)
{
	struct watch_peer *peer = agent_find_peer(agent, name);

	if (peer || agent->peer_count == WATCH_MAX_PEERS)
		return peer;
	peer = memory_or_exit(calloc(1, sizeof *peer));
	TEXT_COPY(peer->name, name);
	for (unsigned i = 0; i < agent->rail_count; i++)
		peer->links[i] = link_new(agent);
	agent_lock(agent);
	agent->peers[agent->peer_count++] = peer;
	agent_unlock(agent);
	return peer;
}

static void remove_peer(struct agent *agent, unsigned index)
{
	struct watch_peer *peer = agent->peers[index];

	agent_lock(agent);
	agent->peers[index] = agent->peers[--agent->peer_count];
	agent_unlock(agent);
	for (unsigned i = 0; i < agent->rail_count; i++)
		link_free(&agent->rails[i], peer->links[i]);
	free(peer);
}

static int add_cover(const struct roster *roster, const struct agent *agent, struct peer_plan *plan,
		     struct error *err)
{
	const char *devices[MAX_RAILS];
	struct topology topology = { 0 };
	struct plan_gaps gaps = { 0 };
	int rc = topology_read(&topology, agent->request->topology, agent->request->routes, err);

	for (unsigned i = 0; i < agent->rail_count; i++)
		devices[agent->rails[i].rank] = agent->rails[i].label;
	if (!rc && agent->rail_count)
		gaps = plan_cover(plan, &roster->hosts, roster->self, &topology, devices, agent->rail_count);
	if (gaps.ends)
		watch_log("warning: --topology lacks %zu of the listed hosts' ports", gaps.ends);
	if (gaps.cables)
		watch_log("warning: no probe is sure to cross %zu of the %u cables between switches%s",
			  gaps.cables, topology.port_count / 2, topology.has_routes ? "" : "; give --routes");
	if (gaps.peers)
		watch_log("warning: %zu links are left out, as an agent probes at most %d hosts", gaps.peers,
			  PLAN_MAX_PEERS);
	topology_close(&topology);
	malloc_trim(0);
	return rc;
}

static uint64_t planned_rails(const struct peer_plan *plan, size_t host)
{
	for (unsigned i = 0; i < plan->count; i++)
		if (plan->peers[i].host == host)
			return plan->peers[i].rails;
	return 0;
}

int roster_plan(struct roster *roster, struct agent *agent, struct error *err)
{
	struct peer_plan plan;

	plan_spread(&plan, roster->hosts.count, roster->self, agent->request->peers);
	int rc = agent->request->topology ? add_cover(roster, agent, &plan, err) : 0;

	for (unsigned i = agent->peer_count; i--;)
		if (plan_find_host(&roster->hosts, agent->peers[i]->name) < 0)
			remove_peer(agent, i);
	for (unsigned i = 0; i < plan.count; i++)
		add_peer(agent, roster->hosts.names[plan.peers[i].host]);
	agent_lock(agent);
	for_each_peer(peer, agent) {
		uint64_t rails = planned_rails(&plan, plan_find_host(&roster->hosts, peer->name));

		peer->planned = rails != 0;
		for (unsigned i = 0; i < agent->rail_count; i++)
			peer->links[i]->probed = rails >> agent->rails[i].rank & 1;
	}
	agent_unlock_changed(agent);
	return rc;
}

/* While DNS fails, the last addresses stay. */
static void set_addresses(struct agent *agent, struct watch_peer *peer,
			  const struct host_addresses *addresses)
{
	if (!addresses->count || addresses->resolved_ns == peer->addresses.resolved_ns)
		return;
	agent_lock(agent);
	peer->addresses = *addresses;
	for (unsigned i = 0; i < agent->rail_count; i++)
		peer->links[i]->next_hello_ns = 0;
	agent_unlock_changed(agent);
}

static bool take_stranger(struct agent *agent, struct stranger *stranger)
{
	agent_lock(agent);
	bool found = agent->stranger_count > 0;

	if (found)
		*stranger = agent->strangers[--agent->stranger_count];
	agent_unlock(agent);
	return found;
}

/* Its list or its topology may differ from ours. */
static void admit(struct roster *roster, struct agent *agent, const struct stranger *stranger)
{
	ssize_t host = plan_find_host(&roster->hosts, stranger->name);

	if (host < 0 || (size_t)host == roster->self ||
	    !addresses_have(resolve(roster, agent, host), &stranger->ip))
		return;
	struct watch_peer *peer = add_peer(agent, roster->hosts.names[host]);

	if (!peer)
		return;
	set_addresses(agent, peer, &roster->addresses[host]);
	agent_lock(agent);
	peer->last_hello_ns = rdmm_monotonic_ns();
	agent_unlock(agent);
}

bool roster_tend(struct roster *roster, struct agent *agent, uint64_t deadline_ns)
{
	struct stranger stranger;
	bool any_silent = false;

	take_lookups(roster);
	for (unsigned i = agent->peer_count; i-- && rdmm_monotonic_ns() < deadline_ns;) {
		struct watch_peer *peer = agent->peers[i];

		agent_lock(agent);
		bool has_left = !peer->planned && peer->last_hello_ns + GUEST_FOR_NS < rdmm_monotonic_ns();
		bool silent = peer_is_silent(agent, peer);

		agent_unlock(agent);
		any_silent |= silent;
		if (has_left)
			remove_peer(agent, i);
		else if (silent || !peer->addresses.count)
			set_addresses(agent, peer,
				      resolve(roster, agent, plan_find_host(&roster->hosts, peer->name)));
	}
	for (unsigned i = 0; i < MAX_STRANGERS && rdmm_monotonic_ns() < deadline_ns; i++)
		if (take_stranger(agent, &stranger))
			admit(roster, agent, &stranger);
	if (any_silent)
		resolve(roster, agent, roster->self);
	return any_silent;
}
