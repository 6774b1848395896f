/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens and closes a rail's endpoint as its port comes and goes. */
#include "watch/endpoint.h"

#include "host/path.h"
#include "host/sysfs.h"
#include "watch/prober.h"
#include "watch/routes.h"

#include <net/if.h>
#include <string.h>
#include <sys/epoll.h>

#define RETRY_NS (5 * SECOND)

static bool interface_is_up(const struct port *port)
{
	for_each_ifaddr(at) {
		struct in6_addr ip = ip_from_socket(at->ifa_addr);

		if (port_is_interface(port) ? ip_equal(&ip, &port->address)
					    : strcmp(at->ifa_name, port->interface) == 0)
			return at->ifa_flags & IFF_RUNNING;
	}
	return false;
}

/* Returns whether it is active. @identity gets what would make an endpoint or the port's facts stale. */
static bool read_port(const struct port *port, char *identity, size_t room)
{
	const char *folder = FORMAT("class/infiniband/%s/ports/%d",
				    *port->adapter ? port->adapter : port->device, port->number);
	char state[32], lid[16] = "", gid[48], rate[48];

	*identity = '\0';
	if (port_is_interface(port) || !sysfs_text(state, sizeof state, "%s/state", folder))
		return port->link == LINK_IP && interface_is_up(port);
	if (port->link == LINK_IB)
		sysfs_text(lid, sizeof lid, "%s/lid", folder);
	sysfs_text(gid, sizeof gid, "%s/gids/%d", folder, MAX(port->gid_index, 0));
	sysfs_text(rate, sizeof rate, "%s/rate", folder);
	text_format(identity, room, "%s %s %s", lid, gid, rate);
	return strstr(state, "ACTIVE") != NULL;
}

void endpoint_announce(struct agent *agent, const struct watch_rail *rail)
{
	for_each_peer(peer, agent) {
		struct watch_link *link = peer->links[rail - agent->rails];

		window_settle(&link->window, UNSET, UNSET);
		link->token = random_token();
		link->route_token = link->far.answering_ns = 0;
		link->nonce = link->next_hello_ns = 0;
	}
}

static void release(struct watch_rail *rail, struct datagram_endpoint *endpoint)
{
	if (endpoint)
		rail->ops->close(endpoint);
	if (rail->device.transport)
		rail->device.transport->close_device(&rail->device);
	rail->device.transport = NULL;
}

void endpoint_close(struct agent *agent, struct watch_rail *rail)
{
	struct datagram_endpoint *endpoint = rail->endpoint;

	if (!endpoint)
		return;
	agent_lock(agent);
	epoll_ctl(agent->epoll_fd, EPOLL_CTL_DEL, endpoint->fd, NULL);
	rail->endpoint = NULL;
	rail->failure = (struct error){ 0 };
	endpoint_announce(agent, rail);
	agent_unlock_changed(agent);
	for_each_peer(peer, agent)
		link_drop_routes(rail, endpoint, peer->links[rail - agent->rails]);
	release(rail, endpoint);
}

static int open_device(const struct agent *agent, struct watch_rail *rail, struct error *err)
{
	bool has_ud = !device_provider(rail->port.device) && rail->port.link != LINK_IWARP;
	struct device *device = &rail->device;

	*device = (struct device){
		.transport = has_ud ? &verbs_transport : ofi_load(err),
		.settings = &agent->request->settings,
		.port = rail->port,
		.peer = rail->port,
		.event_fd = -1,
	};
	if (!device->transport)
		return -1;
	rail->ops = has_ud ? &verbs_datagrams : device->transport->datagrams;
	return device->transport->open_device(device, err);
}

int endpoint_open(struct agent *agent, struct watch_rail *rail, struct error *err)
{
	struct datagram_endpoint *endpoint = NULL;

	read_port(&rail->port, rail->identity, sizeof rail->identity);
	if (open_device(agent, rail, err) || rail->ops->open(&rail->device, &endpoint, err) ||
	    (endpoint->fd >= 0 && prober_watch_fd(agent, endpoint->fd, rail - agent->rails, err))) {
		release(rail, endpoint);
		return -1;
	}
	agent_lock(agent);
	rail->endpoint = endpoint;
	rail->has_events = true;
	endpoint_announce(agent, rail);
	agent_unlock_changed(agent);
	if (*rail->logged_failure)
		watch_log("%s can probe again", rail->label);
	*rail->logged_failure = '\0';
	return 0;
}

void endpoint_note_failure(struct watch_rail *rail, const struct error *why)
{
	rail->retry_ns = rdmm_monotonic_ns() + RETRY_NS;
	if (strncmp(rail->logged_failure, why->message, sizeof rail->logged_failure - 1) == 0)
		return;
	TEXT_COPY(rail->logged_failure, why->message);
	watch_log("%s cannot probe: %s%s%s", rail->label, why->message, *why->remedy ? "; " : "",
		  why->remedy);
}

bool endpoint_check(struct agent *agent, struct watch_rail *rail)
{
	char identity[sizeof rail->identity];
	uint64_t now_ns = rdmm_monotonic_ns();
	bool up = read_port(&rail->port, identity, sizeof identity), was_up = rail->up;

	agent_lock(agent);
	struct error failure = rail->failure;

	rail->downs += was_up && !up;
	rail->up = up;
	agent_unlock(agent);
	if (up != was_up)
		watch_log("the port of %s is %s", rail->label, up ? "up" : "down");
	if (rail->endpoint && rail->device.transport->check_device)
		rail->device.transport->check_device(&rail->device, &failure);
	if (error_held(&failure))
		endpoint_note_failure(rail, &failure);
	if (!up || error_held(&failure) || strcmp(identity, rail->identity) != 0)
		endpoint_close(agent, rail);
	agent_lock(agent);
	rail->checked_ns = now_ns;
	agent_unlock(agent);
	return up && !rail->endpoint && rdmm_monotonic_ns() >= rail->retry_ns;
}
