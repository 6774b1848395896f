/* SPDX-License-Identifier: BSD-2-Clause */
/* The TCP side channel of cmtime from rdma-core 59 on. */
#include "compat/cmtime/peers.h"

#include "control/dial.h"
#include "control/listen.h"
#include "host/machine.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#define REDIAL_NS (100 * MILLISECOND)
#define AGREE "give every process the same -P, -c and -S"

_Static_assert(sizeof(struct peer_record) == 136, "the wire's size");

static int peer_left(struct error *err)
{
	return fail(err, "peer_lost", "look at its output", "another process of the test has ended");
}

static int transfer(struct peers *peers, int fd, void *data, size_t bytes, bool sends, uint64_t until_ns,
		    struct error *err)
{
	for (size_t done = 0; done < bytes;) {
		int ready = supervisor_poll(peers->supervisor, fd, sends ? POLLOUT : POLLIN, until_ns, err);

		if (ready <= 0)
			return ready ? -1
				     : fail(err, "peer_silent", AGREE,
					    "another process did not reach a barrier");
		ssize_t moved = sends ? send(fd, (char *)data + done, bytes - done, MSG_NOSIGNAL)
				      : recv(fd, (char *)data + done, bytes - done, 0);

		if (!moved || (moved < 0 && errno != EAGAIN))
			return peer_left(err);
		done += MAX(moved, 0);
	}
	return 0;
}

/* A host that is lost while others are awaited without limit is then noticed within a minute. */
static void add_socket(struct peers *peers, int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	tcp_keep_alive(fd, 60 * SECOND);
	peers->sockets[peers->socket_count++] = fd;
}

static int accept_others(struct peers *peers, int listener, struct error *err)
{
	machine_raise_file_limit();
	while (peers->socket_count + 1 < peers->count) {
		if (supervisor_poll(peers->supervisor, listener, POLLIN, UNSET, err) < 0)
			return -1;
		int fd = accept_tcp(listener);

		if (fd >= 0)
			add_socket(peers, fd);
		else if (errno != EAGAIN && errno != ECONNABORTED)
			return fail(err, "system", NULL, "cannot accept another process: %m");
	}
	return 0;
}

/* The root may start later than we do. */
static int dial_root(struct peers *peers, const struct sockaddr_storage *root, struct error *err)
{
	uint64_t until_ns = rdmm_monotonic_ns() + peers->supervisor->timeout_ns;
	struct addrinfo address = { .ai_family = root->ss_family,
				    .ai_addr = (struct sockaddr *)root,
				    .ai_addrlen = root->ss_family == AF_INET ? sizeof(struct sockaddr_in)
									     : sizeof(struct sockaddr_in6) };
	int cause = ETIMEDOUT;

	while (rdmm_monotonic_ns() < until_ns) {
		int fd = dial_once(peers->supervisor, &address, NULL, until_ns, err);

		if (fd >= 0) {
			add_socket(peers, fd);
			return 0;
		}
		cause = errno == ETIMEDOUT ? cause : errno;
		if (error_held(err) ||
		    supervisor_poll(peers->supervisor, -1, 0, rdmm_monotonic_ns() + REDIAL_NS, err))
			return -1;
	}
	return fail(err, "no_server", "start the process on that host, and check -C and -p",
		    "cannot reach the controller: %s", strerror(cause));
}

int peers_join(struct peers *peers, const struct sockaddr_storage *root, struct error *err)
{
	int listener = socket(root->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), rc;

	if (listener < 0)
		return fail(err, "system", NULL, "cannot make a socket: %m");
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	/* Two processes of one host can both bind, but only one can listen. */
	peers->is_root = bind(listener, (const struct sockaddr *)root, sizeof *root) == 0 &&
			 listen(listener, SOMAXCONN) == 0;
	if (peers->is_root)
		rc = accept_others(peers, listener, err);
	else if (errno == EADDRNOTAVAIL || errno == EADDRINUSE)
		rc = dial_root(peers, root, err);
	else
		rc = fail(err, "listen", "check -C and -p", "cannot bind to the controller's address: %m");
	close(listener);
	return rc;
}

int peers_exchange(struct peers *peers, const struct peer_record *ours, struct error *err)
{
	struct peer_record *all = peers->records;
	uint64_t until_ns = peers->is_root ? rdmm_monotonic_ns() + peers->supervisor->timeout_ns : UNSET;

	*all = *ours;
	for (unsigned i = 0; i < peers->socket_count; i++)
		if (transfer(peers, peers->sockets[i], all + (peers->is_root ? i + 1 : 0), sizeof *all,
			     !peers->is_root, until_ns, err))
			return -1;
	for (unsigned i = 0; i < peers->socket_count; i++)
		if (transfer(peers, peers->sockets[i], all, peers->count * sizeof *all, peers->is_root,
			     until_ns, err))
			return -1;
	for (unsigned i = 0; i < peers->count; i++)
		if (all[i].listens > 1 || (all[i].listens && all[i].address.ss_family != AF_INET &&
					   all[i].address.ss_family != AF_INET6))
			return fail(err, "protocol",
				    "all must have rdma-core 59 or later, and one byte order",
				    "another process is not a cmtime like this one");
	return 0;
}

static int pass_number(struct peers *peers, uint8_t number, bool sends, uint64_t until_ns, struct error *err)
{
	for (unsigned i = 0; i < peers->socket_count; i++) {
		uint8_t theirs = number;

		if (transfer(peers, peers->sockets[i], &theirs, 1, sends, until_ns, err))
			return -1;
		if (theirs != number)
			return fail(err, "protocol", AGREE,
				    "another process is at barrier %u, and this one at %u", theirs, number);
	}
	return 0;
}

int peers_barrier(struct peers *peers, uint8_t number, uint64_t wait_ns, struct error *err)
{
	uint64_t until_ns = rdmm_monotonic_ns() + wait_ns;

	if (pass_number(peers, number, !peers->is_root, until_ns, err))
		return -1;
	return pass_number(peers, number, peers->is_root, until_ns, err);
}

int peers_check(const struct peers *peers, struct error *err)
{
	for (unsigned i = 0; i < peers->socket_count; i++)
		if (poll(&(struct pollfd){ peers->sockets[i], POLLRDHUP, 0 }, 1, 0) > 0)
			return peer_left(err);
	return 0;
}

void peers_close(struct peers *peers)
{
	while (peers->socket_count)
		close(peers->sockets[--peers->socket_count]);
}
