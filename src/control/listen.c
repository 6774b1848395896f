/* SPDX-License-Identifier: BSD-2-Clause */
/* A listening TCP socket, and who may use it. */
#include "control/listen.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int add_subnet(struct allowed *allowed, const char *text, size_t length, struct error *err)
{
	struct subnet subnet = { .bits = 128 };
	char copy[64] = "", *bits = copy;
	uint64_t number;

	snprintf(copy, sizeof copy, "%.*s", (int)length, text);
	bool good = length < sizeof copy && ip_parse(strsep(&bits, "/"), &subnet.address);
	unsigned skipped = strchr(copy, ':') ? 0 : 96;

	if (good && bits) {
		good = !quantity_parse(bits, UNIT_COUNT, &number) && number <= 128 - skipped;
		subnet.bits = good ? skipped + (unsigned)number : 0;
	}
	if (!good)
		return fail(err, "usage", NULL,
			    "--allow: '%.*s' is not an address or a subnet such as 192.0.2.0/24",
			    (int)MIN(length, 80), text);
	if (allowed->count == LIST_MAX)
		return fail(err, "usage", NULL, "--allow: more than %d values", LIST_MAX);
	allowed->subnets[allowed->count++] = subnet;
	return 0;
}

int allowed_parse(struct allowed *allowed, const struct texts *texts, struct error *err)
{
	allowed->count = 0;
	for (unsigned i = 0; i < texts->count; i++) {
		const char *at = texts->item[i];

		do {
			size_t length = strcspn(at, ", ");

			if (add_subnet(allowed, at, length, err))
				return -1;
			at += length + strspn(at + length, ", ");
		} while (*at);
	}
	return 0;
}

/* Asked for each client, since interfaces come and go. */
static bool is_on_own_subnet(const struct in6_addr *address)
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *at = all; at && !found; at = at->ifa_next) {
		struct in6_addr own = ip_from_socket(at->ifa_addr), mask = ip_from_socket(at->ifa_netmask);
		unsigned bits = ip_is_v4(&own) ? 96 : 0;

		for (unsigned word = bits / 32; word < 4; word++)
			bits += __builtin_popcount(mask.s6_addr32[word]);
		found = ip_is_set(&own) && ip_shares_prefix(&own, address, bits);
	}
	freeifaddrs(all);
	return found;
}

bool allowed_has(const struct allowed *allowed, const struct in6_addr *address)
{
	if (!allowed->count)
		return ip_is_loopback(address) || ip_is_private(address) || ip_is_link_local(address) ||
		       is_on_own_subnet(address);
	for (unsigned i = 0; i < allowed->count; i++)
		if (ip_shares_prefix(&allowed->subnets[i].address, address, allowed->subnets[i].bits))
			return true;
	return false;
}

static int listen_on(const char *host, uint16_t port, struct error *err)
{
	struct addrinfo *found;
	char service[8];

	snprintf(service, sizeof service, "%u", port);
	int status = getaddrinfo(host, service, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found);

	if (status)
		return fail(err, "no_host", NULL, "cannot find %.200s: %s", host, gai_strerror(status));
	int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (fd < 0 || bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, SOMAXCONN)) {
		error_set(err, "listen",
			  errno == EADDRINUSE ? "stop what is listening there, or choose another port" : NULL,
			  "cannot listen on %s port %u: %m", host, port);
		close(fd);
		fd = -1;
	}
	freeaddrinfo(found);
	return fd;
}

int listen_tcp(const char *host, uint16_t port, struct error *err)
{
	int probe = host ? -1 : socket(AF_INET6, SOCK_STREAM, 0);

	if (probe >= 0)
		close(probe);
	return listen_on(host ?: probe >= 0 ? "::" : "0.0.0.0", port, err);
}

int accept_tcp(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0)
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return fd;
}
