/* SPDX-License-Identifier: BSD-2-Clause */
/* The command watch: its options, and the start of the agent. */
#include "cli/watch.h"

#include "cli/execute.h"
#include "util/text.h"

#include <string.h>

#define AT(field) .offset = offsetof(struct watch_request, field)
#define TIME(field, least, most) OPTION_NUMBER, AT(field), UNIT_NS, (least), (most), .value = "TIME"

/* clang-format off */
static const struct option_row probe_options[] = {
	{ "hosts", OPTION_TEXT, AT(hosts), .value = "LIST", .help = "Every host with an agent: node[01-64], or a file that SIGHUP rereads" },
	{ "name", OPTION_TEXT, AT(name), .value = "HOST", .help = "This host in that list (found by its host name or an address)" },
	{ "peers", OPTION_NUMBER, AT(peers), .min = 4, .max = 64, .preset = "8", .value = "N", .help = "Hosts to probe on each rail" },
	{ "topology", OPTION_TEXT, AT(topology), .value = "FILE", .help = "Add peers so that the probes cross every cable of this fabric" },
	{ "routes", OPTION_TEXT, AT(routes), .value = "FILE", .help = "Its routes, from dump_fts" },
	{ "interval", TIME(interval_ns, MILLISECOND, 60 * SECOND), .preset = "1s", .help = "Between probes to one peer on one rail" },
	{ "timeout", TIME(timeout_ns, 100 * MILLISECOND, 10 * SECOND), .preset = "1s", .help = "The longest wait for an answer" },
	{ "port", OPTION_NUMBER, AT(port), .min = 1, .max = 65535, .preset = "9510", .value = "N",
	  .help = "The UDP port on which all the agents exchange addresses" },
	{ 0 },
};

static const struct option_row metrics_options[] = {
	{ "listen", OPTION_TEXT, AT(listen), .preset = ":9510", .value = "ADDRESS:PORT", .help = "Where /metrics is served" },
	{ "allow", OPTION_TEXTS, AT(allow), .value = "CIDR",
	  .help = "Serve only these addresses; may be repeated (this host's subnets, and private ones)" },
	{ 0 },
};
/* clang-format on */

/* Takes :9510, 9510, head:9510 and [::1]:9510. */
static int parse_listen(struct watch_request *request, struct error *err)
{
	const char *text = request->listen, *colon = strrchr(text, ':');
	char *address = FORMAT("%.*s", colon ? (int)(colon - text) : 0, text);
	bool ambiguous = strchr(address, ':') && *address != '[';

	if (ambiguous || quantity_parse(colon ? colon + 1 : text, UNIT_COUNT, &request->listen_port) ||
	    request->listen_port < 1 || request->listen_port > UINT16_MAX)
		return fail(err, "usage", NULL,
			    "--listen: '%.80s' is not an address and a port, such as :9510 or [::1]:9510",
			    text);
	TEXT_COPY(request->listen_address, text_strip(address, "[]"));
	return 0;
}

static int check_request(struct watch_request *request, struct error *err)
{
	struct settings *settings = &request->settings;
	unsigned devices = names_in(settings->device), interfaces = names_in(settings->interface);

	if (settings->device && strcasecmp(settings->device, "all") == 0)
		settings->device = NULL;
	if (!request->hosts)
		return fail(err, "usage", "try --hosts 'node[01-64]'", "watch needs the list of hosts");
	if (request->routes && !request->topology)
		return fail(err, "usage", NULL, "--routes needs --topology");
	if (devices > 1 && interfaces > 1 && devices != interfaces)
		return fail(err, "usage", NULL, "--device and --interface name different numbers of rails");
	if (MAX(devices, interfaces) > MAX_RAILS)
		return fail(err, "usage", NULL, "there can be at most %d rails", MAX_RAILS);
	if (parse_listen(request, err))
		return -1;
	return allowed_parse(&request->allowed, &request->allow, err);
}

int watch_parse(char **argv, struct watch_request *request, struct error *err)
{
	const struct option_row route_options[] = {
		*option_find(path_options, "gid"),
		*option_find(path_options, "sl"),
		*option_find(path_options, "tclass"),
		*option_find(path_options, "pkey"),
		{ 0 },
	};
	const struct option_group groups[] = {
		{ "Probes", probe_options, request },
		{ "Metrics", metrics_options, request },
		{ "The path", rail_options, &request->settings },
		{ NULL, route_options, &request->settings },
		{ 0 },
	};

	settings_preset(&request->settings);
	if (command_parse(&watch_command, argv, groups, &(struct texts){ 0 }, 0, err))
		return -1;
	return check_request(request, err);
}

static int watch(UNUSED const struct command *command, char **argv)
{
	static struct watch_request request;
	struct error err = { 0 };

	if (watch_parse(argv, &request, &err) == 0)
		execute_part("rdmameter-watch", argv, "no_watch",
			     "install the package rdmameter-watch, or build rdmameter with libmicrohttpd",
			     &err);
	return command_finish(&err);
}

const struct command watch_command = { "watch", "", "Probe the fabric while jobs run, and serve /metrics",
				       watch };
