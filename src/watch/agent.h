/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The agent's state. Three threads share it under one lock. The prober sends and answers, and never waits
 * for anything but its next event. The main thread does all that may be slow (sysfs, ARP, opening a device),
 * without the lock; it alone adds and removes rails, peers and routes. The HTTP thread only copies.
 */
#pragma once

#include "cli/watch.h"
#include "watch/probes.h"

#include <pthread.h>
#include <stdio.h>

enum { WATCH_MAX_PEERS = 512, HOST_ADDRESSES = 8, MAX_STRANGERS = 32 };

/* Hellos go out twice in each --timeout, and a peer is silent after this many have had no reply. */
enum { HELLOS_UNTIL_SILENT = 8 };

#define watch_log(format, ...) fprintf(stderr, "rdmameter: " format "\n", __VA_ARGS__)

struct watch_rail {
	char label[DEVICE_LABEL_BYTES];
	struct port port;
	unsigned place; /* in --device or --interface */
	uint8_t rank;	/* its number among this host's rails */
	bool up;
	uint64_t downs;
	uint64_t checked_ns; /* when the main thread last saw that it works */

	struct device device;
	const struct datagram_ops *ops;
	struct datagram_endpoint *endpoint; /* NULL while the rail cannot probe */
	bool has_events;
	struct error failure; /* of the endpoint, for the main thread to act on */

	/* The main thread's own. */
	char identity[128]; /* the port's addresses, when the endpoint was opened */
	char logged_failure[256];
	uint64_t retry_ns;
};

enum link_health { HEALTH_GOOD, HEALTH_NO_PORT, HEALTH_LOSSY, HEALTH_SLOW };

/* One rail of this host, and the same rail of a peer. */
struct watch_link {
	bool probed; /* or else only answered */
	uint64_t token;
	uint64_t next_probe_ns; /* 0 while it cannot be probed */
	struct probe_window window;
	struct send_budget budget;
	uint32_t far_cookie;

	struct watch_hello far; /* the last reply */
	bool heard, silent;
	uint64_t nonce, asked_ns, next_hello_ns; /* the nonce is 0 while no reply is awaited */
	uint64_t last_hello_ns;
	unsigned unanswered_hellos;

	void *route, *old_route; /* the old one stays until what was sent on it has left */
	uint64_t route_token;	 /* the far token and address for which a route was last sought */
	struct datagram_address route_address;
	uint64_t routed_ns, renew_ns; /* when that was, and when the next flow label is due */

	enum link_health logged;
};

struct host_addresses {
	unsigned count;
	struct in6_addr ip[HOST_ADDRESSES];
	uint64_t resolved_ns;
};

struct watch_peer {
	char name[HOSTLIST_MAX_NAME + 1];
	struct host_addresses addresses;
	uint64_t last_hello_ns; /* from it, while it probes this host */
	bool planned;		/* or else it is here only because it probes this host */
	bool logged_silent;
	struct watch_link *links[MAX_RAILS];
};

/* The sender of a hello, who is not a peer yet. */
struct stranger {
	char name[HOSTLIST_MAX_NAME + 1];
	struct in6_addr ip;
};

struct agent {
	const struct watch_request *request;
	pthread_mutex_t lock;
	char name[HOSTLIST_MAX_NAME + 1];
	size_t host_count;

	struct watch_rail rails[MAX_RAILS];
	unsigned rail_count;
	bool lacks_rails;	 /* a port that looks like one has been down or slow since the start */
	unsigned ports_left_out; /* those, and any that may be the real fabric */
	struct watch_peer *peers[WATCH_MAX_PEERS];
	unsigned peer_count;
	struct stranger strangers[MAX_STRANGERS];
	unsigned stranger_count;

	int hello_fd, epoll_fd, wake_prober_fd, wake_main_fd;
	bool stopping;
	uint64_t next_due_ns;	    /* of any probe or hello */
	uint64_t seen_ns, awake_ns; /* when the prober last ran, and since when it has not been held up */
	uint64_t paused_ns;	    /* for how long it has been, in all */
	uint64_t ignored_messages;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define for_each_peer(peer, agent)                                                                           \
	for (struct watch_peer *const *at_##peer = (agent)->peers, *peer;                                    \
	     at_##peer < (agent)->peers + (agent)->peer_count && (peer = *at_##peer); at_##peer++)
// NOLINTEND(bugprone-macro-parentheses)

void agent_lock(struct agent *agent);
void agent_unlock(struct agent *agent);

/* Unlocks, and has the prober look again at what is due. */
void agent_unlock_changed(struct agent *agent);

void agent_wake_main(const struct agent *agent);

/* The time, for the prober. It notes if that thread has been held up, as by SIGSTOP. */
uint64_t agent_now(struct agent *agent);

/* Never 0. */
uint64_t random_token(void);

struct watch_link *link_new(const struct agent *agent);

/* Whether it has done what it can to reach the port that @far, or the last reply, describes. */
bool link_is_routed_to(const struct watch_link *link, const struct watch_hello *far);
bool link_is_routed(const struct watch_link *link);

struct watch_peer *agent_find_peer(const struct agent *agent, const char *name);

/* Whether its agent has stopped replying, on every rail. */
bool peer_is_silent(const struct agent *agent, const struct watch_peer *peer);

bool addresses_have(const struct host_addresses *addresses, const struct in6_addr *ip);
