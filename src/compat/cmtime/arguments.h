/* SPDX-License-Identifier: BSD-2-Clause */
/* What cmtime's flags say. */
#pragma once

#include "config/option.h"

#include <sys/socket.h>

enum { MOST_CONNECTIONS = 1 << 18 };

struct cmtime_args {
	const char *server, *bind, *port;
	uint64_t count, retries, timeout_ms;

	const char *controller, *interface;
	uint64_t peers, threads, base_qpn, qp_delay_us;
	bool listens, sockets;
};

/* Each is named by its letter. */
extern const struct option_row cmtime_options[];

/* @host and @port may be NULL. */
int cmtime_look_up(const char *host, const char *port, int family, struct sockaddr_storage *address,
		   struct error *err);

/* That of -b, or the first of -B's interface. */
int cmtime_local_address(const struct cmtime_args *args, struct sockaddr_storage *address, struct error *err);
