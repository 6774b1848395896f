/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes the control connection, and finds out from the version field who is at the other end. */
#include "compat/perftest/ports.h"
#include "compat/perftest/run.h"
#include "control/dial.h"
#include "control/listen.h"
#include "util/text.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { MAX_CALLERS = 64, KEEPALIVE_PROBES = 3, MOST_KEEPALIVE_SECONDS = 32767 };

/* ib_write_bw sleeps for a second between connecting and its first word. */
#define FIRST_WORD_NS (1500 * MILLISECOND)

struct lookup {
	const char *host;
	int family;
	char service[8];
	struct sockaddr_storage found;
};

/* perftest's own choice is IPv4, unless it is told otherwise. */
static int look_up(void *subject, struct error *err)
{
	struct lookup *lookup = subject;
	struct addrinfo *all, hints = { .ai_family = lookup->family, .ai_socktype = SOCK_STREAM };
	int status = getaddrinfo(lookup->host, lookup->service, &hints, &all);

	if (status)
		return fail(err, "no_host", NULL, "cannot find %s%.200s: %s",
			    lookup->family ? "an IPv6 address of " : "", lookup->host, gai_strerror(status));
	for (const struct addrinfo *at = all; at; at = at->ai_next)
		if (at == all || (at->ai_family == AF_INET && lookup->found.ss_family != AF_INET))
			memcpy(&lookup->found, at->ai_addr, at->ai_addrlen);
	freeaddrinfo(all);
	return 0;
}

static int find_server(struct perftest_run *c, struct sockaddr_storage *address, struct error *err)
{
	struct supervisor *supervisor = &c->session->supervisor;
	struct lookup *lookup = malloc(sizeof *lookup);

	if (!lookup)
		return fail_memory(err);
	*lookup = (struct lookup){ c->options.host, c->options.ipv6_control ? AF_INET6 : AF_UNSPEC };
	snprintf(lookup->service, sizeof lookup->service, "%d", (int)c->options.port);
	int rc = supervise(supervisor, &(struct task){ "dial", lookup, .work = look_up }, err);

	*address = lookup->found;
	if (!supervisor->abandoned)
		free(lookup);
	return rc; // NOLINT(clang-analyzer-unix.Malloc)
}

static int dial_cm(struct perftest_run *c, struct relay_address *own, struct error *err)
{
	struct sockaddr_storage to;
	int fd = -1;

	if (find_server(c, &to, err))
		return -1;
	struct in6_addr ip = ip_from_socket((struct sockaddr *)&to);
	const struct port *source = ports_source_for(&c->session->ours, &ip);

	if (source && c->options.device && c->options.cm_queues && !ip_is_set(&own->ip)) {
		own->ip = source->address;
		TEXT_COPY(own->interface, source->interface);
	}
	c->relay = relay_dial(&c->session->supervisor, own, &to, &fd, err);
	return fd;
}

static int dial_socket(struct perftest_run *c, const struct in6_addr *source, struct error *err)
{
	const char *host = c->options.host;
	struct sockaddr_storage to;
	char numeric[NI_MAXHOST];

	if (c->options.ipv6_control) {
		if (find_server(c, &to, err))
			return -1;
		getnameinfo((struct sockaddr *)&to, sizeof to, numeric, sizeof numeric, NULL, 0,
			    NI_NUMERICHOST);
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

/* Callers wait side by side until one of them gives a version, so a silent one holds nobody up. */
static int accept_client(struct supervisor *supervisor, int listener, struct error *err)
{
	int watched = epoll_create1(EPOLL_CLOEXEC), callers[MAX_CALLERS], client = -1;
	struct epoll_event event = { EPOLLIN, { .u32 = MAX_CALLERS } };

	memset(callers, -1, sizeof callers);
	if (watched < 0 || epoll_ctl(watched, EPOLL_CTL_ADD, listener, &event))
		error_set(err, "system", NULL, "cannot wait for a client: %m");
	for (unsigned next = 0; client < 0 && !error_held(err);) {
		if (supervisor_poll(supervisor, watched, POLLIN, UNSET, err) < 0 ||
		    epoll_wait(watched, &event, 1, 0) != 1)
			continue;
		bool is_new = event.data.u32 == MAX_CALLERS;
		uint32_t slot = is_new ? next++ % MAX_CALLERS : event.data.u32;

		if (!is_new && begins_with_version(callers[slot]))
			client = callers[slot];
		else
			close(callers[slot]);
		callers[slot] = is_new ? accept_tcp(listener) : -1;
		set_low_water(callers[slot], VERSION_BYTES);
		epoll_ctl(watched, EPOLL_CTL_ADD, callers[slot],
			  &(struct epoll_event){ EPOLLIN, { .u32 = slot } });
	}
	for (size_t i = 0; i < MAX_CALLERS; i++)
		close(callers[i]);
	close(watched);
	set_low_water(client, 1);
	return client;
}

static int listen_socket(struct perftest_run *c, struct error *err)
{
	int listener = listen_tcp(c->options.source_ip, c->options.port, err);

	if (listener < 0)
		return -1;
	output_waiting(&c->output);
	int fd = accept_client(&c->session->supervisor, listener, err);

	close(listener);
	return fd;
}

static int listen_cm(struct perftest_run *c, struct relay_address *own, struct error *err)
{
	struct supervisor *supervisor = &c->session->supervisor;
	int fd;

	/* On iWARP, a listener on every IPv6 address takes no IPv4 caller. */
	if (c->session->ours.ports[0].link == LINK_IWARP && !c->options.source_ip && !c->options.ipv6_control)
		ip_parse("0.0.0.0", &own->ip);
	c->relay = relay_open(own, c->options.port, NULL, err);
	if (!c->relay)
		return -1;
	output_waiting(&c->output);
	while ((fd = relay_accept(c->relay, supervisor, err)) >= 0) {
		uint64_t until_ns = rdmm_monotonic_ns() + MAX(supervisor->timeout_ns, FIRST_WORD_NS);

		if (supervisor_poll(supervisor, fd, POLLIN, until_ns, err) > 0 && begins_with_version(fd))
			break;
		close(fd);
		if (relay_check(c->relay, err))
			return -1;
	}
	relay_stop_listening(c->relay);
	return fd;
}

/* The passive end of a one-sided run hears nothing while it lasts, and only this tells it of a dead host. */
static void keep_alive(int fd, uint64_t timeout_ns)
{
	int seconds = (int)clamp(timeout_ns / SECOND / (KEEPALIVE_PROBES + 1), 1, MOST_KEEPALIVE_SECONDS);

	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){ KEEPALIVE_PROBES }, sizeof(int));
}

static int connect_control(struct perftest_run *c, struct error *err)
{
	const struct options *o = &c->options;
	struct session *s = c->session;
	bool cm = o->cm_queues || o->cm_control;
	struct relay_address own = { 0 };

	s->supervisor.step = o->host ? "dial" : "listen";
	if (o->source_ip && !ip_parse(o->source_ip, &own.ip))
		return fail(err, "usage", NULL, "--bind_source_ip: '%.80s' is not an IP address",
			    o->source_ip);
	int fd = o->host ? (cm ? dial_cm(c, &own, err) : dial_socket(c, &own.ip, err))
			 : (cm ? listen_cm(c, &own, err) : listen_socket(c, err));

	if (fd < 0)
		return -1;
	if (!cm)
		keep_alive(fd, o->timeout_ns);
	s->ours.control = cm ? relay_ip(c->relay, false) : ip_of_socket(fd, false);
	c->peer_ip = cm ? relay_ip(c->relay, true) : ip_of_socket(fd, true);
	snprintf(s->peer, sizeof s->peer, "the %s at %s", o->host ? "server" : "client",
		 ip_show(&c->peer_ip).text);
	return fd;
}

/* The swap must not read past the field, since an end of ours goes straight on in another form. */
static int swap_versions(struct perftest_run *c, int fd, uint8_t theirs[VERSION_BYTES], struct error *err)
{
	struct session *s = c->session;
	uint64_t until_ns = rdmm_monotonic_ns() + MAX(s->supervisor.timeout_ns, FIRST_WORD_NS);
	uint8_t ours[VERSION_BYTES];
	int ready = 1;

	s->supervisor.step = "version";
	version_encode(ours);
	if (send(fd, ours, sizeof ours, MSG_NOSIGNAL) == sizeof ours)
		ready = supervisor_poll(&s->supervisor, fd, POLLIN, until_ns, err);
	if (ready <= 0)
		return fail(err, "peer_silent", "check that it is running, and is a perftest command",
			    "%s has not answered for %s", s->peer,
			    show_typed(s->supervisor.timeout_ns, UNIT_NS).text);
	ssize_t count = read(fd, theirs, VERSION_BYTES);

	if (count <= 0)
		return fail(err, "peer_lost", "see what it printed", "%s closed the connection", s->peer);
	c->peer_version = count == VERSION_BYTES ? version_decode(theirs) : 0;
	if (c->peer_version < OLDEST_VERSION)
		return fail(err, "protocol", "check the port", "%s is not perftest 5.70 or later", s->peer);
	return 0;
}

int run_meet(struct perftest_run *c, struct error *err)
{
	struct session *s = c->session;
	const struct supervisor as_ours = s->supervisor;
	uint8_t theirs[VERSION_BYTES];

	s->supervisor.attend = NULL; /* there is nobody to attend to yet */
	if (session_take_inventory(s, err) || ports_keep_named(&s->ours, &c->options, err))
		return -1;
	output_notices(&c->output, &s->ours.ports[0]);
	int fd = connect_control(c, err);

	if (fd < 0 || swap_versions(c, fd, theirs, err)) {
		close(fd);
		return -1;
	}
	if (version_revision(theirs)) {
		c->peer_version = version_revision(theirs);
		c->dialect = &kin_dialect;
		channel_open(&s->channel, fd, fd, MESSAGE_BYTES);
		s->supervisor.attend = as_ours.attend;
	} else {
		c->dialect = &stock_dialect;
		line_open(&c->line, s, fd);
	}
	s->supervisor.step = "choose_path";
	return c->options.cm_queues ? ports_keep_connected(&s->ours, err) : 0;
}
