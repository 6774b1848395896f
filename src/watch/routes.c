/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes and replaces the routes to peers, without holding up the prober. */
#include "watch/routes.h"

#include <stdlib.h>

#define RETRY_NS (5 * SECOND)
#define LEAST_LABEL_NS (100 * MILLISECOND)

enum { FLOW_LABELS = 16383 /* from 1 to this, each gives another UDP source port */ };

static void drop_route(const struct watch_rail *rail, struct datagram_endpoint *endpoint, void **route)
{
	if (*route)
		rail->ops->remove_peer(endpoint, *route);
	*route = NULL;
}

void link_drop_routes(const struct watch_rail *rail, struct datagram_endpoint *endpoint,
		      struct watch_link *link)
{
	drop_route(rail, endpoint, &link->old_route);
	drop_route(rail, endpoint, &link->route);
}

void link_free(const struct watch_rail *rail, struct watch_link *link)
{
	link_drop_routes(rail, rail->endpoint, link);
	window_close(&link->window);
	free(link);
}

/* A link for which no route can be made is still probed: its probes are lost, as a job's messages would be.
 */
static void replace_route(struct agent *agent, const struct watch_rail *rail, struct watch_link *link,
			  const struct watch_hello *far)
{
	bool varies = port_is_roce(&rail->port), is_new = !link_is_routed_to(link, far);

	drop_route(rail, rail->endpoint, &link->old_route);
	void *route = rail->ops->add_peer(rail->endpoint, &far->address,
					  varies ? 1 + random_token() % FLOW_LABELS : 0);
	uint64_t now_ns = rdmm_monotonic_ns();

	if (!route)
		link->renew_ns = now_ns + RETRY_NS;
	else if (varies)
		link->renew_ns = now_ns + MAX(agent->request->interval_ns, LEAST_LABEL_NS) / 2;
	else
		link->renew_ns = UNSET;
	agent_lock(agent);
	if (route || is_new) {
		link->old_route = link->route;
		link->route = route;
	}
	if (is_new) {
		link->route_token = far->token;
		link->route_address = far->address;
		link->routed_ns = now_ns;
		link->budget.cookie = (uint32_t)random_token();
		link->budget.confirmed = false;
		window_restart(&link->window, (uint32_t)random_token());
		agent_unlock_changed(agent);
	} else {
		agent_unlock(agent);
	}
}

static void tend_route(struct agent *agent, const struct watch_rail *rail, struct watch_link *link)
{
	agent_lock(agent);
	struct watch_hello far = link->far;
	bool is_due = !link_is_routed(link) || rdmm_monotonic_ns() >= link->renew_ns;
	bool is_wanted = rail->endpoint && far.status == PORT_UP && far.token && !link->silent;

	agent_unlock(agent);
	if (is_wanted && is_due)
		replace_route(agent, rail, link, &far);
}

/* It starts anywhere, so that links whose ARP times out cannot keep the others waiting for ever. */
void routes_tend(struct agent *agent, uint64_t deadline_ns)
{
	size_t count = (size_t)agent->peer_count * agent->rail_count, first = random_token() >> 40;

	for (size_t i = 0; i < count && rdmm_monotonic_ns() < deadline_ns; i++) {
		size_t link = (first + i) % count, rail = link % agent->rail_count;

		tend_route(agent, &agent->rails[rail], agent->peers[link / agent->rail_count]->links[rail]);
	}
}
