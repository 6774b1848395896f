/* SPDX-License-Identifier: BSD-2-Clause */
/* IP addresses, all held as IPv6: an IPv4 one is mapped, as it is in a RoCE GID. All zeros is none. */
#pragma once

#include "util/base.h"

#include <ifaddrs.h>
#include <netinet/in.h>

struct ip_text {
	char text[INET6_ADDRSTRLEN];
};

bool ip_parse(const char *text, struct in6_addr *ip);
struct ip_text ip_show(const struct in6_addr *ip);

/* None, if @address is of another family. */
struct in6_addr ip_from_socket(const struct sockaddr *address);

/* The address of a connected socket's own end or, with @of_peer, of the other. */
struct in6_addr ip_of_socket(int fd, bool of_peer);

/* @interface gives the scope of a link-local address; it may be "". Returns the length. */
socklen_t ip_to_socket(const struct in6_addr *ip, uint16_t port, const char *interface,
		       struct sockaddr_storage *address);

/* How many bits of 128 a subnet with @netmask has. An address with no netmask is a subnet of one. */
int ip_prefix_bits(const struct sockaddr *netmask);

/* Whether the first @bits of 128 agree. */
bool ip_shares_prefix(const struct in6_addr *a, const struct in6_addr *b, unsigned bits);

bool ip_is_set(const struct in6_addr *ip);
bool ip_is_v4(const struct in6_addr *ip);
bool ip_is_loopback(const struct in6_addr *ip);
bool ip_is_private(const struct in6_addr *ip); /* RFC 1918, and IPv6 unique local */
bool ip_is_link_local(const struct in6_addr *ip);

static inline bool ip_equal(const struct in6_addr *a, const struct in6_addr *b)
{
	return ip_shares_prefix(a, b, 128);
}

/* Has the kernel close a connection whose other host has been gone for @timeout_ns. */
void tcp_keep_alive(int fd, uint64_t timeout_ns);

static inline struct ifaddrs *ifaddrs_get(void)
{
	struct ifaddrs *all;

	return getifaddrs(&all) ? NULL : all;
}

static inline void ifaddrs_free(struct ifaddrs **all)
{
	freeifaddrs(*all);
}

/* Each address of each interface, link addresses included. The loop may be left early. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define for_each_ifaddr(at)                                                                                  \
	for (struct ifaddrs * all __attribute__((cleanup(ifaddrs_free))) = ifaddrs_get(), *at = all; at;     \
	     at = at->ifa_next)
// NOLINTEND(bugprone-macro-parentheses)
