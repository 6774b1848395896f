/* SPDX-License-Identifier: BSD-2-Clause */
/* The ways to reach a far end. */
#pragma once

#include "control/session.h"
#include "host/process.h"

#include <netdb.h>

struct destination {
	const char *host; /* NULL for a second process on this machine */
	uint64_t port;
	bool ssh;
	const char *ssh_command, *remote_path;
	/* With a name, the far end is already there: dial() takes over this socket, and @host is only a hint
	 * of its address. */
	const char *reached_name;
	int reached_fd;
};

extern const struct option_row destination_options[];

int destination_check(const struct destination *destination, struct error *err);

/*
 * Opens the session's channel and names its peer. With no host it forks, and the child exits with what
 * @serve returns. Sets *@child to a process that it started, or 0.
 */
int dial(struct session *session, const struct destination *destination, int (*serve)(int in_fd, int out_fd),
	 pid_t *child, struct error *err);

/*
 * With a remote shell, waits until the far end has begun to answer the hello. A person at a terminal is given
 * time to log in. On failure the shell is ended, and the terminal is as it was.
 */
int dial_await_login(struct session *session, const struct destination *destination, struct error *err);

/* Connects to @host from @source, or NULL for any, trying again for the time-out while nobody listens.
 * Returns the socket or -1. */
int dial_tcp(struct supervisor *supervisor, const char *host, uint16_t port, const struct in6_addr *source,
	     struct error *err);

/* One try at one address. Returns the socket, or -1 with errno set; only a signal sets @err. */
int dial_once(struct supervisor *supervisor, const struct addrinfo *address, const struct in6_addr *source,
	      uint64_t until_ns, struct error *err);
