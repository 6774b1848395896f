/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds this host's port on the management network. */
#include "cluster/management.h"

#include "util/text.h"

#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OFF_SITE_ADDRESS "192.0.2.1" /* reserved for documents, so only the default route leads there */

/* Debian gives a host's own name a loopback address, which no other host can use. */
static struct management_port port_with(struct in6_addr address)
{
	struct management_port port = { address };

	if (!ip_is_set(&address) || ip_is_loopback(&address))
		return port;
	for_each_ifaddr(at) {
		struct in6_addr own = ip_from_socket(at->ifa_addr);

		if (ip_equal(&own, &address))
			TEXT_COPY(port.interface, at->ifa_name);
	}
	return port;
}

/* Connecting a datagram socket only looks up the route. */
struct management_port management_toward(const struct in6_addr *address)
{
	struct sockaddr_storage target;
	socklen_t length = ip_to_socket(address, 1, "", &target);
	int fd = socket(target.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct in6_addr source = in6addr_any;

	if (fd < 0)
		return port_with(source);
	if (connect(fd, (struct sockaddr *)&target, length) == 0)
		source = ip_of_socket(fd, false);
	close(fd);
	return port_with(source);
}

static struct management_port port_toward_text(const char *text)
{
	struct in6_addr address;

	return text && ip_parse(text, &address) ? management_toward(&address) : port_with(in6addr_any);
}

static struct management_port port_of_name(const char *name)
{
	struct management_port port = { 0 };
	struct addrinfo *found;

	if (getaddrinfo(name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found) == 0) {
		for (const struct addrinfo *at = found; at && !*port.interface; at = at->ai_next)
			port = port_with(ip_from_socket(at->ai_addr));
		freeaddrinfo(found);
	}
	return *port.interface ? port : port_toward_text(OFF_SITE_ADDRESS);
}

struct management_port management_of_login(const char *name)
{
	struct in6_addr address = in6addr_any;
	const char *after_user = strchr(name, '@');
	char word[INET6_ADDRSTRLEN];

	if (sscanf(getenv("SSH_CONNECTION") ?: "", "%*s %*s %45s", word) == 1)
		ip_parse(word, &address);
	struct management_port port = port_with(address);

	return *port.interface ? port : port_of_name(after_user ? after_user + 1 : name);
}

struct management_port management_of_rank(void)
{
	struct management_port port =
		port_toward_text(getenv(HEAD_VARIABLE) ?: getenv("SLURM_LAUNCH_NODE_IPADDR"));
	char name[HOST_NAME_MAX + 1] = "";

	gethostname(name, sizeof name - 1);
	return *port.interface ? port : port_of_name(name);
}
