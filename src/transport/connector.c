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
		return cause > 0 && strerrorname_np(cause) ? strerrorname_np(cause) : "error";
	}
}

struct sockaddr_storage conn_destination(const struct conn_ctx *ctx)
{
	struct sockaddr_storage to = ctx->params->to;

	/* The port has the same place in both families. */
	if (ctx->params->device)
		((struct sockaddr_in *)&to)->sin_port = htobe16(ctx->theirs->cm_port);
	return to;
}

struct conn_private_data connection_private_data(const struct connection *connection)
{
	return (struct conn_private_data){ htobe32(connection->ctx->params->token),
					   htobe32(connection->index) };
}
