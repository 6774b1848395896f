/* SPDX-License-Identifier: BSD-2-Clause */
/* The server: it takes any number of clients, and gives each a turn in a process of its own. */
#pragma once

#include "control/hello.h"
#include "control/listen.h"

struct server_settings {
	const char *bind;
	uint64_t port;
	struct allowed allowed;
	struct limits limits;
	bool once;
	/* Serves one client to the end, in that client's process. */
	int (*respond)(struct channel *channel, json_t *hello, const char *client,
		       const struct limits *limits, struct error *err);
};

/* Logs to standard error. Returns when interrupted or, with @once, after one test: -1 if that failed. */
int server_run(const struct server_settings *settings, struct error *err);
