/* SPDX-License-Identifier: BSD-2-Clause */
/* What every connector needs. */
#include "transport/connector.h"

#include <errno.h>
#include <string.h>

const char *reason_of(int cause)
{
	switch (cause) {
	case ETIMEDOUT:
		return "timeout";
	case ECONNREFUSED:
		return "no_listener";
	case ECONNRESET:
	case ENOTCONN:
	case EPIPE:
		return "disconnected";
	case EHOSTUNREACH:
	case ENETUNREACH:
		return "unreachable";
	default:
		return (cause > 0 ? strerrorname_np(cause) : NULL) ?: "error";
	}
}

struct sockaddr_storage hub_destination(const struct hub *hub)
{
	struct sockaddr_storage to = hub->terms->to;

	/* The port has the same place in both families. */
	if (hub->terms->device)
		((struct sockaddr_in *)&to)->sin_port = htobe16(hub->theirs->cm_port);
	return to;
}

struct calling_card connection_card(const struct connection *connection)
{
	return (struct calling_card){ htobe32(connection->hub->terms->token), htobe32(connection->index) };
}
