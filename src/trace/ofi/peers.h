/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint has figures for each peer that it sends to, as if it had a QP to each, and one more set for
 * its receives. A CQ has a set for what arrives with no post to say whose it is: a peer's write with data.
 */
#pragma once

#include "trace/ofi/fids.h"

struct traced_peer {
	struct registry_entry entry;
	struct traced_peer *next; /* of its endpoint */
	fi_addr_t address;
	struct qp_stats *stats;
	bool named;
};

/* FI_ADDR_UNSPEC stands for the receives, and for the one peer of a connected endpoint. NULL without memory.
 */
struct traced_peer *peer_of(struct traced_fid *endpoint, fi_addr_t address);

/* Asks for both ends' addresses. Only once a post has been taken are they known to be good. */
void peer_name(const struct traced_fid *endpoint, struct traced_peer *peer);

void peers_close(struct traced_fid *endpoint);

/* These addresses have been removed from @av, and may be given to other peers. */
void peers_remove(const struct fid_av *av, const fi_addr_t *addresses, size_t count);
