/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of cmtime's flags. */
#include "compat/cmtime/arguments.h"

#define AT(field) .offset = offsetof(struct cmtime_args, field)

const struct option_row cmtime_options[] = {
	{ "s", OPTION_TEXT, AT(server), .value = "server_address",
	  .help = "Connect to this server. Without it, be the server until killed" },
	{ "b", OPTION_TEXT, AT(bind), .value = "bind_address", .help = "The local address" },
	{ "c", OPTION_NUMBER, AT(count), .min = 1, .max = MOST_CONNECTIONS, .preset = "100",
	  .value = "connections", .help = "How many connections to make" },
	{ "p", OPTION_TEXT, AT(port), .preset = "7471", .value = "port_number",
	  .help = "The port of rdma_cm" },
	{ "r", OPTION_NUMBER, AT(retries), .max = UINT8_MAX, .preset = "2", .value = "retries",
	  .help = "How often to retry resolving an address or a route" },
	{ "t", OPTION_NUMBER, AT(timeout_ms), .min = 1, .max = 3600000, .preset = "2000",
	  .value = "timeout_ms", .help = "The time-out of each try" },
	{ 0 },
};
