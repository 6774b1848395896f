/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's figures for each of its peers, and their addresses. */
#include "trace/ofi/peers.h"

#include "lib/keep_errno.h"
#include "trace/qp_table.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>

static struct object_registry traced_peers;

static uint64_t peer_key(const struct traced_fid *endpoint, fi_addr_t address)
{
	return (endpoint->number * 0x9e3779b97f4a7c15ULL + address) ?: 1;
}

struct traced_peer *peer_of(struct traced_fid *endpoint, fi_addr_t address)
{
	uint64_t key = peer_key(endpoint, address);
	struct traced_peer *peer = registry_find(&traced_peers, key);

	if (likely(peer) && __atomic_load_n(&peer->stats, __ATOMIC_ACQUIRE))
		return peer;
	HOLD_TRACER_LOCK;
	peer = registry_add(&traced_peers, key, sizeof *peer);
	if (peer && !peer->stats) {
		peer->next = endpoint->peers;
		endpoint->peers = peer;
		peer->address = address;
		peer->named = false;
		__atomic_store_n(&peer->stats, qp_stats_open(endpoint->device, LAYER_LIBFABRIC),
				 __ATOMIC_RELEASE);
	}
	return peer;
}

struct raw_address {
	_Alignas(8) char bytes[256];
	size_t length;
};

/* Without an address vector to ask, only a socket's address can be shown. */
static void show_address(char text[ADDRESS_BYTES], struct fid_av *av, const struct raw_address *raw)
{
	char whole[256] = "", host[64], port[8];

	if (av)
		fi_av_straddr(av, raw->bytes, whole, &(size_t){ sizeof whole - 1 });
	else if (!getnameinfo((const struct sockaddr *)raw->bytes, raw->length, host, sizeof host, port,
			      sizeof port, NI_NUMERICHOST | NI_NUMERICSERV))
		snprintf(whole, sizeof whole, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
	const char *scheme_end = strstr(whole, "://");

	snprintf(text, ADDRESS_BYTES, "%s", scheme_end ? scheme_end + strlen("://") : whole);
}

void peer_name(const struct traced_fid *endpoint, struct traced_peer *peer)
{
	struct fid *fid = endpoint->endpoint.named;
	struct fid_av *av = endpoint->endpoint.av;
	struct raw_address own = { .length = sizeof own.bytes - 1 }, far = own;
	struct trace_counts *counts = thread.counts;
	KEEP_ERRNO;

	if (!fid || __atomic_exchange_n(&peer->named, true, __ATOMIC_RELAXED))
		return;
	thread.counts = NULL;
	if (fi_getname(fid, own.bytes, &own.length) == 0)
		show_address(peer->stats->address, av, &own);
	if (!av && fi_getpeer((struct fid_ep *)fid, far.bytes, &far.length) == 0)
		show_address(peer->stats->peer, av, &far);
	if (av && peer->address != FI_ADDR_UNSPEC &&
	    fi_av_lookup(av, peer->address, far.bytes, &far.length) == 0)
		show_address(peer->stats->peer, av, &far);
	thread.counts = counts;
}

/* Needs tracer_lock(). */
static void close_peer(struct traced_peer **link)
{
	struct traced_peer *peer = *link;

	*link = peer->next;
	qp_stats_close(peer->stats);
	__atomic_store_n(&peer->stats, NULL, __ATOMIC_RELEASE);
	registry_drop(&peer->entry);
}

void peers_close(struct traced_fid *endpoint)
{
	HOLD_TRACER_LOCK;
	while (endpoint->peers)
		close_peer(&endpoint->peers);
}

static void remove_from(struct traced_fid *endpoint, fi_addr_t address)
{
	const struct traced_peer *peer = registry_find(&traced_peers, peer_key(endpoint, address));
	struct traced_peer **link = &endpoint->peers;

	while (peer && *link && *link != peer)
		link = &(*link)->next;
	if (peer && *link)
		close_peer(link);
}

void peers_remove(const struct fid_av *av, const fi_addr_t *addresses, size_t count)
{
	HOLD_TRACER_LOCK;
	for (size_t chain = 0; chain < REGISTRY_CHAINS; chain++) {
		for (struct registry_entry *entry = traced_fids.chains[chain]; entry; entry = entry->next) {
			struct traced_fid *record = (struct traced_fid *)entry;

			for (size_t i = 0; entry->key && record->endpoint.av == av && i < count; i++)
				remove_from(record, addresses[i]);
		}
	}
}
