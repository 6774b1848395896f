/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares each peer's state with what was last logged. */
#include "watch/health.h"

#include "util/text.h"

static enum link_health health_of(const struct watch_link *link)
{
	if (!link->probed || !link->heard || link->silent)
		return link->logged;
	if (link->far.status != PORT_UP)
		return HEALTH_NO_PORT;
	if (link->window.stats.lossy)
		return HEALTH_LOSSY;
	return link->window.stats.slow ? HEALTH_SLOW : HEALTH_GOOD;
}

static void log_link(struct agent *agent, const struct watch_peer *peer, unsigned rail)
{
	static const char *const states[] = {
		[HEALTH_GOOD] = "has recovered",
		[HEALTH_NO_PORT] = "is not probed: the port there is down or missing",
		[HEALTH_LOSSY] = "is losing probes",
		[HEALTH_SLOW] = "is slow: most round trips take over 1 ms",
	};
	struct watch_link *link = peer->links[rail];
	char device[DEVICE_LABEL_BYTES];

	agent_lock(agent);
	enum link_health health = health_of(link);

	if (health != link->logged)
		TEXT_COPY(device, link->far.device);
	agent_unlock(agent);
	if (health == link->logged)
		return;
	link->logged = health;
	watch_log("the link from %s to %s%s%s %s", agent->rails[rail].label, peer->name, *device ? " " : "",
		  device, states[health]);
}

static void log_agent(struct agent *agent, struct watch_peer *peer)
{
	agent_lock(agent);
	bool silent = peer_is_silent(agent, peer);

	agent_unlock(agent);
	if (!peer->planned || silent == peer->logged_silent)
		return;
	peer->logged_silent = silent;
	if (!silent)
		watch_log("the agent on %s is up", peer->name);
	else if (!peer->addresses.count)
		watch_log("the agent on %s is down: its name has no address", peer->name);
	else
		watch_log("the agent on %s is down: no reply from %s, UDP port %u", peer->name,
			  ip_show(&peer->addresses.ip[0]).text, (unsigned)agent->request->port);
}

void health_log_changes(struct agent *agent)
{
	for_each_peer(peer, agent) {
		log_agent(agent, peer);
		for (unsigned i = 0; i < agent->rail_count; i++)
			log_link(agent, peer, i);
	}
}
