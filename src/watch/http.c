/* SPDX-License-Identifier: BSD-2-Clause */
/* Answers scrapes. No connection waits for another, and one that stalls is closed. */
#include "watch/http.h"

#include "util/fatal.h"
#include "watch/metrics.h"

#include <microhttpd.h>
#include <string.h>

#define PAGE_FOR_NS (200 * MILLISECOND)

enum { MAX_CONNECTIONS = 256, MAX_CONNECTIONS_PER_ADDRESS = 32, IDLE_SECONDS = 10, CONNECTION_BYTES = 16384 };

static enum MHD_Result admit_client(void *context, const struct sockaddr *address, UNUSED socklen_t length)
{
	const struct http_server *server = context;
	struct in6_addr ip = ip_from_socket(address);

	return allowed_has(&server->agent->request->allowed, &ip) ? MHD_YES : MHD_NO;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status)
{
	static char text[] = "rdmameter serves only GET /metrics\n";
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_PERSISTENT);
	enum MHD_Result result = MHD_queue_response(connection, status, memory_or_exit(response));

	MHD_destroy_response(response);
	return result;
}

static void renew_page(struct http_server *server)
{
	char *text = NULL;
	size_t bytes = 0;

	if (server->page)
		MHD_destroy_response(server->page);
	FILE *out = memory_or_exit(open_memstream(&text, &bytes));

	metrics_print(out, server->agent);
	if (fclose(out))
		fatal("out of memory");
	server->page = memory_or_exit(MHD_create_response_from_buffer(bytes, text, MHD_RESPMEM_MUST_FREE));
	MHD_add_response_header(server->page, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");
	server->page_ns = rdmm_monotonic_ns();
}

static enum MHD_Result serve_request(void *context, struct MHD_Connection *connection, const char *path,
				     const char *method, UNUSED const char *version,
				     UNUSED const char *upload, UNUSED size_t *upload_bytes,
				     UNUSED void **state)
{
	struct http_server *server = context;

	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED);
	if (strcmp(path, "/metrics") != 0)
		return refuse(connection, MHD_HTTP_NOT_FOUND);
	if (!server->page || rdmm_monotonic_ns() - server->page_ns > PAGE_FOR_NS)
		renew_page(server);
	return MHD_queue_response(connection, MHD_HTTP_OK, server->page);
}

int http_start(struct http_server *server, struct agent *agent, struct error *err)
{
	const struct watch_request *request = agent->request;
	int fd = listen_tcp(*request->listen_address ? request->listen_address : NULL, request->listen_port,
			    err);

	if (fd < 0)
		return -1;
	server->agent = agent;
	/* clang-format off */
	server->daemon = MHD_start_daemon(
		MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, admit_client, server, serve_request, server,
		MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS_PER_ADDRESS,
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
		MHD_OPTION_END);
	/* clang-format on */
	return server->daemon ? 0 : fail(err, "listen", NULL, "cannot start the HTTP server: %m");
}

void http_stop(struct http_server *server)
{
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	if (server->page)
		MHD_destroy_response(server->page);
}
