/* SPDX-License-Identifier: BSD-2-Clause */
/* IP addresses, all held as IPv6. */
#include "util/ip.h"

#include "util/quantity.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <string.h>

static struct in6_addr mapped(struct in_addr v4)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), v4.s_addr } };
}

bool ip_parse(const char *text, struct in6_addr *ip)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, ip) == 1;
	*ip = mapped(v4);
	return true;
}

struct ip_text ip_show(const struct in6_addr *ip)
{
	struct ip_text shown = { "" };

	if (ip_is_v4(ip))
		inet_ntop(AF_INET, &ip->s6_addr32[3], shown.text, sizeof shown.text);
	else if (ip_is_set(ip))
		inet_ntop(AF_INET6, ip, shown.text, sizeof shown.text);
	return shown;
}

struct in6_addr ip_from_socket(const struct sockaddr *address)
{
	if (address && address->sa_family == AF_INET)
		return mapped(((const struct sockaddr_in *)address)->sin_addr);
	if (address && address->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)address)->sin6_addr;
	return in6addr_any;
}

struct in6_addr ip_of_socket(int fd, bool of_peer)
{
	struct sockaddr_storage address = { 0 };

	(of_peer ? getpeername : getsockname)(fd, (struct sockaddr *)&address,
					      &(socklen_t){ sizeof address });
	return ip_from_socket((struct sockaddr *)&address);
}

socklen_t ip_to_socket(const struct in6_addr *ip, uint16_t port, const char *interface,
		       struct sockaddr_storage *address)
{
	struct sockaddr_in v4 = { AF_INET, htons(port), { ip->s6_addr32[3] }, { 0 } };
	struct sockaddr_in6 v6 = { AF_INET6, htons(port), 0, *ip, 0 };
	socklen_t length = ip_is_v4(ip) ? sizeof v4 : sizeof v6;

	if (ip_is_link_local(ip))
		v6.sin6_scope_id = if_nametoindex(interface);
	memset(address, 0, sizeof *address);
	memcpy(address, ip_is_v4(ip) ? (void *)&v4 : (void *)&v6, length);
	return length;
}

int ip_prefix_bits(const struct sockaddr *netmask)
{
	if (!netmask)
		return 128;
	struct in6_addr mask = ip_from_socket(netmask);
	int bits = netmask->sa_family == AF_INET ? 96 : 0;

	for (int word = bits / 32; word < 4; word++)
		bits += __builtin_popcount(mask.s6_addr32[word]);
	return bits;
}

bool ip_shares_prefix(const struct in6_addr *a, const struct in6_addr *b, unsigned bits)
{
	unsigned whole = bits / 8, rest = bits % 8;

	return memcmp(a, b, whole) == 0 &&
	       (!rest || (a->s6_addr[whole] ^ b->s6_addr[whole]) >> (8 - rest) == 0);
}

bool ip_is_set(const struct in6_addr *ip)
{
	return !ip_equal(ip, &in6addr_any);
}

bool ip_is_v4(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip);
}

bool ip_is_loopback(const struct in6_addr *ip)
{
	return ip_is_v4(ip) ? ip->s6_addr[12] == IN_LOOPBACKNET : ip_equal(ip, &in6addr_loopback);
}

bool ip_is_private(const struct in6_addr *ip)
{
	const uint8_t *v4 = ip->s6_addr + 12;

	if (!ip_is_v4(ip))
		return (ip->s6_addr[0] & 0xfe) == 0xfc;
	return v4[0] == 10 || (v4[0] == 172 && (v4[1] & 0xf0) == 16) || (v4[0] == 192 && v4[1] == 168);
}

bool ip_is_link_local(const struct in6_addr *ip)
{
	return ip_is_v4(ip) ? ip->s6_addr[12] == 169 && ip->s6_addr[13] == 254 : IN6_IS_ADDR_LINKLOCAL(ip);
}

void tcp_keep_alive(int fd, uint64_t timeout_ns)
{
	enum { PROBES = 3, MOST_SECONDS = 32767 };
	int seconds = (int)clamp(timeout_ns / SECOND / (PROBES + 1), 1, MOST_SECONDS);

	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){ PROBES }, sizeof(int));
}
