/* SPDX-License-Identifier: BSD-2-Clause */
/* The processes of a test with -C, and their barriers. One of them, the root, has a socket to each other. */
#pragma once

#include "engine/supervisor.h"

#include <sys/socket.h>

enum { MOST_PEERS = 4096 };

/* As it is on the wire, in the host's byte order. */
struct peer_record {
	struct sockaddr_storage address; /* where it listens */
	uint32_t listens, padding;
};

/* The caller sets the first two, and zeroes the rest. */
struct peers {
	struct supervisor *supervisor;
	unsigned count;
	bool is_root;
	struct peer_record records[MOST_PEERS];
	unsigned socket_count;
	int sockets[MOST_PEERS];
};

/* Whoever can bind to @root is the root. Like a server, it waits for the others until a signal comes. */
int peers_join(struct peers *peers, const struct sockaddr_storage *root, struct error *err);

/* Gives every peer all the records. */
int peers_exchange(struct peers *peers, const struct peer_record *ours, struct error *err);

/* Returns once all have come to the barrier of that @number. */
int peers_barrier(struct peers *peers, uint8_t number, uint64_t wait_ns, struct error *err);

/* For a task's poll_events(): fails if a peer has left. */
int peers_check(const struct peers *peers, struct error *err);

void peers_close(struct peers *peers);
