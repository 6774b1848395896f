/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes the control connection, over TCP or rdma_cm. */
#include "compat/perftest/control.h"

#include "compat/perftest/ports.h"
#include "control/dial.h"
#include "control/listen.h"
#include "util/text.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { MAX_WAITING = 64 };

static struct sockaddr_storage server_address; /* the thread that fills it may be abandoned */

/* perftest's own choice is IPv4, unless it is told otherwise. */
static int look_up(void *subject, struct error *err)
{
	const struct options *o = subject;
	struct addrinfo *all,
		hints = { .ai_family = o->ipv6_control ? AF_INET6 : AF_UNSPEC, .ai_socktype = SOCK_STREAM };
	int status = getaddrinfo(o->host, FORMAT("%d", (int)o->port), &hints, &all);

	if (status)
		return fail(err, "no_host", NULL, "cannot find %s%.200s: %s",
			    o->ipv6_control ? "an IPv6 address of " : "", o->host, gai_strerror(status));
	for (const struct addrinfo *at = all; at; at = at->ai_next)
		if (at == all || (at->ai_family == AF_INET && server_address.ss_family != AF_INET))
			memcpy(&server_address, at->ai_addr, at->ai_addrlen);
	freeaddrinfo(all);
	return 0;
}

static int find_server(struct perftest_ctx *c, struct error *err)
{
	return session_run(c->session, (struct task){ "dial", &c->options, .work = look_up }, err);
}

/* Connecting a datagram socket sends nothing, and tells where the routing table would send from. */
static bool find_route_source(struct in6_addr *source)
{
	int fd = socket(server_address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool found = connect(fd, (struct sockaddr *)&server_address, sizeof server_address) == 0;

	if (found)
		*source = ip_of_socket(fd, false);
	close(fd);
	return found;
}

/* The routing table can tell more of a dial that could not start, or that found nobody. */
static void blame_route(const struct perftest_ctx *c, struct error *err)
{
	struct in6_addr ip = ip_from_socket((struct sockaddr *)&server_address), source;
	bool is_bound = c->options.device && c->options.cm_queues && !c->options.source_ip;
	bool is_routed = find_route_source(&source);
	struct error cause = { 0 };

	if (!is_routed && errno == ENETUNREACH && error_is(err, "connect"))
		error_set(&cause, "no_path", "check the address against 'ip route'",
			  "cannot reach %s over rdma_cm: there is no route to it", ip_show(&ip).text);
	if (is_routed && is_bound && error_is(err, "no_path") &&
	    !ports_have_address(&c->session->ours, &source))
		error_set(&cause, "wrong_device",
			  "name the device that has that address with -d, or leave -d out",
			  "cannot reach %s from %s, which -d names: the route to it starts from %s",
			  ip_show(&ip).text, c->session->ours.ports[0].device, ip_show(&source).text);
	if (error_held(&cause))
		*err = cause;
}

static int dial_cm(struct perftest_ctx *c, struct relay_address *own, struct error *err)
{
	int fd = -1;

	if (find_server(c, err))
		return -1;
	struct in6_addr ip = ip_from_socket((struct sockaddr *)&server_address);
	const struct port *source = ports_source_for(&c->session->ours, &ip);

	if (source && c->options.device && c->options.cm_queues && !ip_is_set(&own->ip)) {
		own->ip = source->address;
		TEXT_COPY(own->interface, source->interface);
	}
	c->relay = relay_dial(&c->session->supervisor, own, &server_address, &fd, err);
	if (!c->relay)
		blame_route(c, err);
	return fd;
}

static int dial_socket(struct perftest_ctx *c, const struct in6_addr *source, struct error *err)
{
	const char *host = c->options.host;
	char numeric[NI_MAXHOST];

	if (c->options.ipv6_control) {
		if (find_server(c, err))
			return -1;
		getnameinfo((struct sockaddr *)&server_address, sizeof server_address, numeric,
			    sizeof numeric, NULL, 0, NI_NUMERICHOST);
		host = numeric;
	}
	return dial_tcp(&c->session->supervisor, host, c->options.port, ip_is_set(source) ? source : NULL,
			err);
}

static bool begins_with_version(int fd)
{
	uint8_t version[VERSION_BYTES];

	return recv(fd, version, sizeof version, MSG_PEEK) == sizeof version && version_decode(version);
}

static void set_low_water(int fd, int bytes)
{
	setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

/* Connections wait side by side until one of them gives a version, so a silent one holds nobody up. */
static int accept_client(struct supervisor *supervisor, int listener, struct error *err)
{
	int watched = epoll_create1(EPOLL_CLOEXEC), sockets[MAX_WAITING], client = -1;
	struct epoll_event event = { EPOLLIN, { .u32 = MAX_WAITING } };

	memset(sockets, -1, sizeof sockets);
	if (watched < 0 || epoll_ctl(watched, EPOLL_CTL_ADD, listener, &event))
		error_set(err, "system", NULL, "cannot wait for a client: %m");
	for (unsigned next = 0; client < 0 && !error_held(err);) {
		if (supervisor_poll(supervisor, watched, POLLIN, UNSET, err) < 0 ||
		    epoll_wait(watched, &event, 1, 0) != 1)
			continue;
		bool is_new = event.data.u32 == MAX_WAITING;
		uint32_t slot = is_new ? next++ % MAX_WAITING : event.data.u32;

		if (!is_new && begins_with_version(sockets[slot]))
			client = sockets[slot];
		else
			close(sockets[slot]);
		sockets[slot] = is_new ? accept_tcp(listener) : -1;
		set_low_water(sockets[slot], VERSION_BYTES);
		epoll_ctl(watched, EPOLL_CTL_ADD, sockets[slot],
			  &(struct epoll_event){ EPOLLIN, { .u32 = slot } });
	}
	for (size_t i = 0; i < MAX_WAITING; i++)
		close(sockets[i]);
	close(watched);
	set_low_water(client, 1);
	return client;
}

static int listen_socket(struct perftest_ctx *c, struct error *err)
{
	int listener = listen_tcp(c->options.source_ip, c->options.port, err);

	if (listener < 0)
		return -1;
	output_waiting(&c->output);
	int fd = accept_client(&c->session->supervisor, listener, err);

	close(listener);
	return fd;
}

static int listen_cm(struct perftest_ctx *c, struct relay_address *own, struct error *err)
{
	struct supervisor *supervisor = &c->session->supervisor;
	int fd;

	/* On iWARP, a listener on every IPv6 address takes no IPv4 client. */
	if (c->session->ours.ports[0].link == LINK_IWARP && !c->options.source_ip && !c->options.ipv6_control)
		ip_parse("0.0.0.0", &own->ip);
	c->relay = relay_open(own, c->options.port, NULL, err);
	if (!c->relay)
		return -1;
	output_waiting(&c->output);
	while ((fd = relay_accept(c->relay, supervisor, err)) >= 0) {
		uint64_t until_ns = rdmm_monotonic_ns() + MAX(supervisor->timeout_ns, FIRST_MESSAGE_NS);

		if (supervisor_poll(supervisor, fd, POLLIN, until_ns, err) > 0 && begins_with_version(fd))
			break;
		close(fd);
		if (relay_check(c->relay, err))
			return -1;
	}
	relay_stop_listening(c->relay);
	return fd;
}

int control_connect(struct perftest_ctx *c, struct error *err)
{
	const struct options *o = &c->options;
	struct session *s = c->session;
	bool cm = o->cm_queues || o->cm_control;
	struct relay_address own = { 0 };
	int fd;

	s->supervisor.poll_peer = NULL; /* there is no peer yet */
	if (session_take_inventory(s, err) || ports_keep_named(&s->ours, o, err))
		return -1;
	output_notices(&c->output, &s->ours.ports[0]);
	s->supervisor.step = o->host ? "dial" : "listen";
	if (o->source_ip && !ip_parse(o->source_ip, &own.ip))
		return fail(err, "usage", NULL, "--bind_source_ip: '%.80s' is not an IP address",
			    o->source_ip);
	if (o->host)
		fd = cm ? dial_cm(c, &own, err) : dial_socket(c, &own.ip, err);
	else
		fd = cm ? listen_cm(c, &own, err) : listen_socket(c, err);
	if (fd < 0)
		return -1;
	/* The passive end of a one-sided run hears nothing, and only this tells it of a dead host. */
	if (!cm)
		tcp_keep_alive(fd, o->settings.timeout_ns);
	s->ours.control = cm ? relay_ip(c->relay, false) : ip_of_socket(fd, false);
	c->peer_ip = cm ? relay_ip(c->relay, true) : ip_of_socket(fd, true);
	snprintf(s->peer, sizeof s->peer, "the %s at %s", o->host ? "server" : "client",
		 ip_show(&c->peer_ip).text);
	return fd;
}
