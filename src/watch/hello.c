/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends hellos and replies to them, and settles overdue probes by the replies. */
#include "watch/hello.h"

#include "util/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define REFRESH_NS (30 * SECOND)

enum { HELLOS_PER_TURN = 16, TIMEOUTS_BETWEEN_TRIES = 5 };

int hello_listen(const struct in6_addr *address, uint16_t port, struct error *err)
{
	const int type = SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
	struct sockaddr_storage local;
	socklen_t length = ip_to_socket(address, port, "", &local);
	int fd = socket(local.ss_family, type, 0);

	if (fd < 0 && !ip_is_set(address)) {
		*(struct sockaddr_in *)&local = (struct sockaddr_in){ AF_INET, htons(port) };
		length = sizeof(struct sockaddr_in);
		fd = socket(AF_INET, type, 0);
	}
	setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (fd >= 0 && bind(fd, (struct sockaddr *)&local, length) == 0)
		return fd;
	error_set(err, "listen",
		  errno == EADDRINUSE ? "stop the other agent, or give all another --port" : NULL,
		  "cannot listen on UDP port %u: %m", port);
	close(fd);
	return -1;
}

static struct watch_hello describe_host(const struct agent *agent)
{
	struct watch_hello hello = { .rail_count = agent->rail_count, .status = PORT_MISSING };

	TEXT_COPY(hello.host, agent->name);
	return hello;
}

static struct watch_hello describe_rail(const struct agent *agent, const struct watch_peer *peer,
					unsigned index)
{
	const struct watch_rail *rail = &agent->rails[index];
	struct watch_hello hello = describe_host(agent);

	TEXT_COPY(hello.device, rail->label);
	hello.rail = rail->rank;
	hello.only_answers = !peer->planned;
	hello.status = PORT_DOWN;
	if (rail->endpoint) {
		hello.status = PORT_UP;
		hello.address = rail->endpoint->address;
		hello.token = peer->links[index]->token;
		hello.unchecked_ns = rdmm_monotonic_ns() - rail->checked_ns;
	}
	return hello;
}

static void send_hello(const struct agent *agent, const struct watch_hello *hello,
		       const struct sockaddr_storage *to, socklen_t length)
{
	uint8_t data[HELLO_BYTES];

	watch_hello_encode(hello, data);
	sendto(agent->hello_fd, data, sizeof data, 0, (const struct sockaddr *)to, length);
}

/* A host with several addresses is tried at each in turn. */
static void ask(const struct agent *agent, const struct watch_peer *peer, unsigned rail)
{
	const struct host_addresses *addresses = &peer->addresses;
	const struct watch_link *link = peer->links[rail];
	struct watch_hello hello = describe_rail(agent, peer, rail);
	struct sockaddr_storage to;

	if (!addresses->count)
		return;
	const struct in6_addr *ip = &addresses->ip[link->unanswered_hellos % addresses->count];

	hello.nonce = link->nonce;
	send_hello(agent, &hello, &to, ip_to_socket(ip, agent->request->port, "", &to));
}

uint64_t hello_tend(struct agent *agent, const struct watch_peer *peer, unsigned rail, uint64_t now_ns)
{
	struct watch_link *link = peer->links[rail];
	uint64_t timeout_ns = agent->request->timeout_ns;
	bool needs_budget = link_is_routed(link) && !budget_allows_probe(&link->budget);

	if (!link->nonce && (window_has_overdue(&link->window, now_ns - timeout_ns) || needs_budget))
		link->next_hello_ns = MIN(link->next_hello_ns, link->last_hello_ns + timeout_ns / 2);
	if (now_ns < link->next_hello_ns)
		return link->next_hello_ns;
	if (!link->nonce) {
		link->nonce = random_token();
		link->asked_ns = now_ns;
	}
	if (link->unanswered_hellos >= HELLOS_UNTIL_SILENT) {
		link->silent = true;
		window_settle(&link->window, UNSET, UNSET);
	}
	ask(agent, peer, rail);
	link->unanswered_hellos++;
	link->last_hello_ns = now_ns;
	link->next_hello_ns = now_ns + (link->silent ? TIMEOUTS_BETWEEN_TRIES * timeout_ns : timeout_ns / 2);
	return link->next_hello_ns;
}

/* Hosts with as many rails pair them in order. If one lacks some, only the names can tell which. */
static int matching_rail(const struct agent *agent, const struct watch_hello *hello)
{
	bool in_order = hello->rail_count == agent->rail_count && !agent->lacks_rails;

	for (unsigned i = 0; i < agent->rail_count; i++) {
		const struct watch_rail *rail = &agent->rails[i];

		if (in_order ? rail->rank == hello->rail : strcmp(rail->label, hello->device) == 0)
			return (int)i;
	}
	return -1;
}

static struct watch_hello reply_to(struct agent *agent, struct watch_peer *peer,
				   const struct watch_hello *hello)
{
	uint64_t now_ns = agent_now(agent);
	int rail = matching_rail(agent, hello);

	if (!hello->only_answers)
		peer->last_hello_ns = now_ns;
	if (rail < 0)
		return describe_host(agent);
	struct watch_link *link = peer->links[rail];
	struct watch_hello reply = describe_rail(agent, peer, rail);
	bool is_known = link->heard && hello->token == link->far.token;

	if (is_known && link_is_routed(link))
		reply.answering_ns = MAX(now_ns - MAX(agent->awake_ns, link->routed_ns), 1);
	/* Anyone can forge a hello, so it is only a reason to ask, and no more often than usual. */
	if (!is_known || link->silent) {
		link->next_hello_ns =
			MIN(link->next_hello_ns, link->last_hello_ns + agent->request->timeout_ns / 2);
		agent->next_due_ns = 0;
	}
	return reply;
}

static void note_stranger(struct agent *agent, const char *name, const struct in6_addr *ip)
{
	for (unsigned i = 0; i < agent->stranger_count; i++)
		if (ip_equal(&agent->strangers[i].ip, ip))
			return;
	if (agent->stranger_count == MAX_STRANGERS)
		return;
	struct stranger *stranger = &agent->strangers[agent->stranger_count++];

	TEXT_COPY(stranger->name, name);
	stranger->ip = *ip;
}

/*
 * The first --timeout after either end has started to answer is left for libfabric to connect. And a probe
 * stays open until both ports have been checked after it: one may be down without its agent knowing yet.
 */
static void settle_probes(const struct agent *agent, const struct watch_rail *rail, struct watch_link *link,
			  uint64_t now_ns)
{
	uint64_t timeout_ns = agent->request->timeout_ns, since_ns = UNSET;
	uint64_t before_ns = link->asked_ns - timeout_ns;

	if (link->far.answering_ns && link_is_routed(link)) {
		uint64_t far_checked_ns = link->asked_ns - MIN(link->far.unchecked_ns, link->asked_ns);
		uint64_t checked_ns = MIN(rail->checked_ns, far_checked_ns);

		before_ns = MIN(before_ns, checked_ns - MIN(checked_ns, timeout_ns / 2));
		since_ns = now_ns - MIN(link->far.answering_ns, now_ns);
		since_ns = MAX(since_ns, MAX(agent->awake_ns, link->routed_ns)) + timeout_ns;
	}
	window_settle(&link->window, before_ns, since_ns);
}

static void take_reply(struct agent *agent, const struct watch_peer *peer, unsigned rail,
		       const struct watch_hello *reply)
{
	struct watch_link *link = peer->links[rail];
	uint64_t now_ns = agent_now(agent), timeout_ns = agent->request->timeout_ns;

	link->far = *reply;
	link->heard = true;
	link->silent = false;
	link->nonce = link->unanswered_hellos = 0;
	budget_add_reply(&link->budget);
	settle_probes(agent, &agent->rails[rail], link, now_ns);
	if (reply->answering_ns)
		link->next_hello_ns = now_ns + REFRESH_NS;
	else if (reply->status == PORT_UP)
		link->next_hello_ns = now_ns + timeout_ns / 2;
	else
		link->next_hello_ns = now_ns + TIMEOUTS_BETWEEN_TRIES * timeout_ns;
	if (reply->status == PORT_UP && !link_is_routed(link))
		agent_wake_main(agent);
	agent->next_due_ns = 0;
}

/* Returns false if it is ignored. */
static bool take_hello(struct agent *agent, const struct watch_hello *hello,
		       const struct sockaddr_storage *from, socklen_t length)
{
	struct watch_peer *peer = agent_find_peer(agent, hello->host);
	struct in6_addr ip = ip_from_socket((const struct sockaddr *)from);

	if (!peer || !addresses_have(&peer->addresses, &ip)) {
		if (!hello->is_reply && !hello->only_answers)
			note_stranger(agent, hello->host, &ip);
		return false;
	}
	if (hello->is_reply) {
		for (unsigned i = 0; hello->nonce && i < agent->rail_count; i++) {
			if (peer->links[i]->nonce == hello->nonce) {
				take_reply(agent, peer, i, hello);
				return true;
			}
		}
		return false;
	}
	struct watch_hello reply = reply_to(agent, peer, hello);

	reply.is_reply = true;
	reply.nonce = hello->nonce;
	send_hello(agent, &reply, from, length);
	return true;
}

void hello_receive(struct agent *agent)
{
	for (unsigned i = 0; i < HELLOS_PER_TURN; i++) {
		uint8_t data[HELLO_BYTES];
		struct sockaddr_storage from = { 0 };
		socklen_t length = sizeof from;
		struct watch_hello hello;
		ssize_t bytes =
			recvfrom(agent->hello_fd, data, sizeof data, 0, (struct sockaddr *)&from, &length);

		if (bytes < 0)
			return;
		if (!watch_hello_decode(&hello, data, bytes) || !take_hello(agent, &hello, &from, length))
			agent->ignored_messages++;
	}
}
