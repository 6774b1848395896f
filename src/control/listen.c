/* SPDX-License-Identifier: BSD-2-Clause */
/* A listening TCP socket, and who may use it. */
#include "control/listen.h"

#include "util/text.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SUBNET_TEXT_BYTES = 64 };

static int add_subnet(struct allowed *allowed, const char *text, size_t length, struct error *err)
{
	char *bits = FORMAT("%.*s", (int)length, text), *address = strsep(&bits, "/");
	unsigned family_bits = strchr(address, ':') ? 128 : 32;
	uint64_t prefix = family_bits;
	struct in6_addr ip;

	if (length >= SUBNET_TEXT_BYTES || !ip_parse(address, &ip) ||
	    (bits && quantity_parse(bits, UNIT_COUNT, &prefix)) || prefix > family_bits)
		return fail(err, "usage", NULL,
			    "--allow: '%.*s' is not an address or a subnet such as 192.0.2.0/24",
			    (int)MIN(length, 80), text);
	if (allowed->count == LIST_MAX)
		return fail(err, "usage", NULL, "--allow: more than %d values", LIST_MAX);
	allowed->subnets[allowed->count++] = (struct subnet){ ip, 128 - family_bits + (unsigned)prefix };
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
	for_each_ifaddr(at) {
		struct in6_addr own = ip_from_socket(at->ifa_addr);

		if (ip_is_set(&own) && ip_shares_prefix(&own, address, ip_prefix_bits(at->ifa_netmask)))
			return true;
	}
	return false;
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

static const char *any_address(void)
{
	int fd = socket(AF_INET6, SOCK_STREAM, 0);

	if (fd < 0)
		return "0.0.0.0";
	close(fd);
	return "::";
}

int listen_tcp(const char *address, uint16_t port, struct error *err)
{
	const char *host = address ?: any_address();
	struct addrinfo *found;
	int status = getaddrinfo(host, FORMAT("%u", port), &(struct addrinfo){ .ai_socktype = SOCK_STREAM },
				 &found);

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

int accept_tcp(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0)
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return fd;
}
