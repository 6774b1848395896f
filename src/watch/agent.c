/* SPDX-License-Identifier: BSD-2-Clause */
/* What the agent's threads all need of its state. */
#include "watch/agent.h"

#include "util/fatal.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>

void agent_lock(struct agent *agent)
{
	pthread_mutex_lock(&agent->lock);
}

void agent_unlock(struct agent *agent)
{
	pthread_mutex_unlock(&agent->lock);
}

void agent_unlock_changed(struct agent *agent)
{
	agent->next_due_ns = 0;
	agent_unlock(agent);
	eventfd_write(agent->wake_prober_fd, 1);
}

void agent_wake_main(const struct agent *agent)
{
	eventfd_write(agent->wake_main_fd, 1);
}

/* The prober sleeps for at most a quarter of --timeout. */
uint64_t agent_now(struct agent *agent)
{
	uint64_t now_ns = rdmm_monotonic_ns();

	if (now_ns - agent->seen_ns > agent->request->timeout_ns / 2) {
		agent->paused_ns += now_ns - agent->seen_ns;
		agent->awake_ns = now_ns;
	}
	agent->seen_ns = now_ns;
	return now_ns;
}

uint64_t random_token(void)
{
	uint64_t token = 0;

	while (!token)
		if (getrandom(&token, sizeof token, 0) != sizeof token)
			fatal("the kernel gives no random numbers");
	return token;
}

/* A probe stays open until the peer is silent, or until both ports have been checked. */
struct watch_link *link_new(const struct agent *agent)
{
	const struct watch_request *request = agent->request;
	uint64_t longest_open_ns = (2 + HELLOS_UNTIL_SILENT / 2) * request->timeout_ns + 2 * SECOND;
	struct watch_link *link = memory_or_exit(calloc(1, sizeof *link));

	link->token = random_token();
	window_open(&link->window, 2 + longest_open_ns / request->interval_ns);
	return link;
}

bool link_is_routed_to(const struct watch_link *link, const struct watch_hello *far)
{
	return far->status == PORT_UP && far->token && far->token == link->route_token &&
	       memcmp(&far->address, &link->route_address, sizeof far->address) == 0;
}

bool link_is_routed(const struct watch_link *link)
{
	return link_is_routed_to(link, &link->far);
}

struct watch_peer *agent_find_peer(const struct agent *agent, const char *name)
{
	for_each_peer(peer, agent)
		if (strcasecmp(peer->name, name) == 0)
			return peer;
	return NULL;
}

bool peer_is_silent(const struct agent *agent, const struct watch_peer *peer)
{
	for (unsigned i = 0; i < agent->rail_count; i++)
		if (!peer->links[i]->silent)
			return false;
	return agent->rail_count > 0;
}

bool addresses_have(const struct host_addresses *addresses, const struct in6_addr *ip)
{
	for (unsigned i = 0; i < addresses->count; i++)
		if (ip_equal(&addresses->ip[i], ip))
			return true;
	return false;
}
