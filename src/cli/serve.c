/* SPDX-License-Identifier: BSD-2-Clause */
/* The command serve. */
#include "cli/command.h"
#include "control/server.h"
#include "host/map.h"
#include "measure/responder.h"

#include <unistd.h>

struct serve_arguments {
	struct server_settings server;
	struct texts allow;
	const char *host_topology;
	bool stdio, verbose;
};

#define AT(field) .offset = offsetof(struct serve_arguments, field)
#define LIMIT(field, kind, least) OPTION_NUMBER, AT(server.limits.field), (kind), (least), (INT64_MAX / 2)

/* clang-format off */
static const struct option_row serve_options[] = {
	{ "port", OPTION_NUMBER, AT(server.port), .min = 1, .max = 65535, .preset = "18510", .value = "N",
	  .help = "The port to listen on" },
	{ "bind", OPTION_TEXT, AT(server.bind), .value = "ADDRESS", .help = "The address to listen on (every one)" },
	{ "allow", OPTION_TEXTS, AT(allow), .value = "CIDR",
	  .help = "Serve only these addresses; may be repeated (this host's subnets, and private ones)" },
	{ "once", OPTION_FLAG, AT(server.once), .help = "Exit after one test, with its status" },
	{ "max-memory", LIMIT(memory_bytes, UNIT_BYTES, 1), .preset = "16GiB", .value = "BYTES",
	  .help = "The most memory that a test may take, beside 256MiB for the program" },
	{ "max-queues", LIMIT(queues, UNIT_COUNT, 1), .preset = "16384", .value = "N", .help = "The most QPs" },
	{ "max-time", LIMIT(time_ns, UNIT_NS, MILLISECOND), .preset = "1h", .value = "TIME",
	  .help = "The longest that a client may keep its turn" },
	{ "timeout", LIMIT(timeout_ns, UNIT_NS, MILLISECOND), .preset = "10s", .value = "TIME",
	  .help = "The longest that a client may be silent" },
	{ "host-topology", OPTION_TEXT, AT(host_topology), .value = "FILE",
	  .help = "This host's PCIe tree, as hwloc's or NCCL's XML ($NCCL_TOPO_FILE, or else what hwloc sees)" },
	{ "stdio", OPTION_FLAG, AT(stdio), .help = "Serve one client on standard input and output, as --ssh does" },
	{ "verbose", OPTION_FLAG, AT(verbose), .help = "Log each step, with its time" },
	{ 0 },
};
/* clang-format on */

static int serve(const struct command *command, char **argv)
{
	struct serve_arguments arguments = { .server.respond = respond };
	struct error err = { 0 };

	if (command_parse(command, argv,
			  (struct option_group[]){ { "Options", serve_options, &arguments }, { 0 } },
			  &(struct texts){ 0 }, 0, &err) ||
	    allowed_parse(&arguments.server.allowed, &arguments.allow, &err) ||
	    host_map_use_file(arguments.host_topology, &err))
		return command_finish(&err);
	if (arguments.verbose)
		rdmm_log_enable("all");
	if (arguments.stdio)
		_exit(respond_to_parent(STDIN_FILENO, STDOUT_FILENO));
	server_run(&arguments.server, &err);
	*err.step = '\0';
	return command_finish(&err);
}

const struct command serve_command = { "serve", "", "The far end, for any test, any number of times", serve };
