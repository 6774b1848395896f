/* SPDX-License-Identifier: BSD-2-Clause */
/* What the command line of `watch` asks for. rdmameter checks it, and then executes the agent. */
#pragma once

#include "cli/command.h"
#include "config/settings.h"
#include "control/listen.h"

struct watch_request {
	const char *hosts, *name, *topology, *routes, *listen;
	uint64_t port, peers, interval_ns, timeout_ns;
	struct texts allow;
	struct settings settings;

	/* From --listen and --allow. The address is empty for every one. */
	char listen_address[256];
	uint64_t listen_port;
	struct allowed allowed;
};

int watch_parse(char **argv, struct watch_request *request, struct error *err);
