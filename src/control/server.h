/* SPDX-License-Identifier: BSD-2-Clause */
/* The server: it takes any number of clients, and gives each a turn in a process of its own. */
#pragma once

#include "control/listen.h"
#include "control/responder.h"

struct server_settings {
	const char *bind;
	uint64_t port;
	struct allowed allowed;
	struct limits limits;
	bool once;
};

/* Logs to standard error. Returns when interrupted or, with @once, after one test: -1 if that failed. */
int server_run(const struct server_settings *settings, struct error *err);
