/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of cmtime's flags, and the addresses that they name. */
#include "compat/cmtime/arguments.h"

#include "compat/cmtime/peers.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>

#define AT(field) .offset = offsetof(struct cmtime_args, field)

const struct option_row cmtime_options[] = {
	{ "s", OPTION_TEXT, AT(server), .value = "server_address",
	  .help = "Connect to this server. Without it and -C, be the server until killed" },
	{ "b", OPTION_TEXT, AT(bind), .value = "bind_address", .help = "The local address" },
	{ "c", OPTION_NUMBER, AT(count), .min = 1, .max = MOST_CONNECTIONS, .preset = "100",
	  .value = "connections", .help = "How many connections to make, to each listener" },
	{ "p", OPTION_TEXT, AT(port), .preset = "7471", .value = "port_number",
	  .help = "The port of rdma_cm; with -C, the controller's TCP port" },
	{ "r", OPTION_NUMBER, AT(retries), .max = UINT8_MAX, .preset = "2", .value = "retries",
	  .help = "How often to retry resolving an address or a route" },
	{ "t", OPTION_NUMBER, AT(timeout_ms), .min = 1, .max = 3600000, .preset = "2000",
	  .value = "timeout_ms", .help = "The time-out of each try" },
	{ "C", OPTION_TEXT, AT(controller), .value = "controller_address",
	  .help = "Meet the other processes there. The one that has this address leads" },
	{ "B", OPTION_TEXT, AT(interface), .value = "bind_interface",
	  .help = "Take the local address from this interface" },
	{ "L", OPTION_FLAG, AT(listens), .help = "Listen, and do not connect" },
	{ "P", OPTION_NUMBER, AT(peers), .min = 2, .max = MOST_PEERS, .preset = "2", .value = "num_peers",
	  .help = "How many processes there are" },
	{ "n", OPTION_NUMBER, AT(threads), .min = 1, .max = LIST_MAX, .preset = "1", .value = "num_threads",
	  .help = "Threads that make the calls and take the events" },
	{ "m", OPTION_NUMBER, AT(qp_delay_us), .max = 10000000, .value = "mimic_qp_delay_us",
	  .help = "Make no QPs, and sleep this long for each call that would make or move one" },
	{ "q", OPTION_NUMBER, AT(base_qpn), .min = 1, .max = 0xffffff - MOST_CONNECTIONS, .preset = "1000",
	  .value = "base_qpn", .help = "The first QP number, where there are no QPs" },
	{ "S", OPTION_FLAG, AT(sockets), .help = "Time TCP connections instead" },
	{ 0 },
};

int cmtime_look_up(const char *host, const char *port, int family, struct sockaddr_storage *address,
		   struct error *err)
{
	struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_family = family, .ai_socktype = SOCK_STREAM },
			*found;
	uint64_t number;

	/* getaddrinfo() would cut a larger number to 16 bits. */
	if (port && !quantity_parse(port, UNIT_COUNT, &number) && number > UINT16_MAX)
		return fail(err, "usage", NULL, "-p: '%.80s' is not between 0 and 65535", port);
	int status = getaddrinfo(host, port, &hints, &found);

	if (status)
		return fail(err, "no_host", NULL, "cannot find %.200s port %.40s: %s", host ?: "this host's",
			    port ?: "0", gai_strerror(status));
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

int cmtime_local_address(const struct cmtime_args *args, struct sockaddr_storage *address, struct error *err)
{
	if (args->bind)
		return cmtime_look_up(args->bind, NULL, AF_UNSPEC, address, err);
	for_each_ifaddr(at) {
		struct in6_addr ip = at->ifa_addr ? ip_from_socket(at->ifa_addr) : in6addr_any;

		if (strcmp(at->ifa_name, args->interface) != 0 || !ip_is_set(&ip))
			continue;
		ip_to_socket(&ip, 0, at->ifa_name, address);
		printf("Picking source address %s for interface %s\n", ip_show(&ip).text, at->ifa_name);
		return 0;
	}
	return fail(err, "usage", "'ip address' lists them",
		    "-B: there is no interface '%.40s' with an IP address", args->interface);
}
