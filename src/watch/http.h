/* SPDX-License-Identifier: BSD-2-Clause */
/* Serves /metrics from a thread of libmicrohttpd's. */
#pragma once

#include "watch/agent.h"

struct http_server {
	struct agent *agent;
	struct MHD_Daemon *daemon;
	struct MHD_Response *page; /* shared by the scrapes of one moment */
	uint64_t page_ns;
};

int http_start(struct http_server *server, struct agent *agent, struct error *err);
void http_stop(struct http_server *server);
