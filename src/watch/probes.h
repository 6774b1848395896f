/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The probes to one port of one peer, from sent to counted. A probe with no answer counts as lost only once
 * the far agent has said that it was answering at the time. Nothing here reads a clock or a device.
 */
#pragma once

#include "watch/wire.h"

enum { RTT_BUCKETS = 16 };
extern const uint64_t rtt_bounds_ns[RTT_BUCKETS];

/* What is bad, for the log and for `locate`. The alert rules have the same figures. */
enum { LOSSY_PROBES = 3 };
#define LOSSY_SHARE 0.001
#define SLOW_RTT_NS MILLISECOND

struct probe_stats {
	uint64_t sent, lost; /* a probe counts as sent once it is answered or lost */
	uint64_t unjudged;   /* unanswered while an agent or a port was down */
	uint64_t untimed;    /* answered, but an agent was too late to time it */
	uint64_t rtt_counts[RTT_BUCKETS + 1], rtt_sum_ns, delay_sum_ns;
	bool lossy, slow, unreachable; /* of late */
};

/* A moment at the probing end. */
struct probe_time {
	uint64_t ns;
	uint64_t unseen_ns; /* a clock of the time in which the agent could not have noted an arrival */
	uint64_t stamp;	    /* the adapter's, or 0 */
};

struct sent_probe {
	struct probe_time sent, answered;
	uint32_t far_delay_ns, far_unseen_ns;
	bool has_left, has_answer, has_delay, done;
};

struct probe_window {
	struct sent_probe *ring;
	uint32_t size;			   /* a power of two */
	uint32_t oldest, next;		   /* sequence numbers */
	uint64_t clock_khz, clock_mask;	   /* as the endpoint's */
	uint64_t recent_lost, recent_slow; /* a bit for each probe, the newest lowest */
	struct probe_stats stats;
};

/*
 * A peer could give another host's address as its own. So an address gets only as many bytes as that peer's
 * replies to our hellos brought, until a secret that was sent there comes back: the cookie of an answer, or
 * the sequence number of a probe.
 */
struct send_budget {
	uint32_t cookie, bytes;
	bool confirmed;
};

void budget_add_reply(struct send_budget *budget);
bool budget_spend(struct send_budget *budget, size_t bytes);

/* Probes leave some bytes for answers, or the peer would count loss on a link that works. */
bool budget_allows_probe(const struct send_budget *budget);

void window_open(struct probe_window *window, uint64_t least_size);
void window_close(struct probe_window *window);

/* Leaves the open probes unjudged, and numbers the next one @sequence. */
void window_restart(struct probe_window *window, uint32_t sequence);

/* Returns the new probe's sequence number. */
uint32_t window_send(struct probe_window *window, struct probe_time now);

/* The adapter has stamped the probe as it left. */
void window_left(struct probe_window *window, uint32_t sequence, uint64_t stamp);

/* Takes any kind of answer, and returns whether its probe was open. A repeated one changes nothing. */
bool window_answer(struct probe_window *window, const struct probe_message *answer, struct probe_time now);

/* Whether a probe that was sent before @before_ns still has no answer. */
bool window_has_overdue(struct probe_window *window, uint64_t before_ns);

/* Counts those probes: as lost if they were sent after @answering_since_ns, and otherwise as unjudged. */
void window_settle(struct probe_window *window, uint64_t before_ns, uint64_t answering_since_ns);

/* The time between two stamps of one adapter; 0 if they are in the wrong order, or hours apart. */
uint64_t stamps_apart_ns(uint64_t from, uint64_t to, uint64_t clock_khz, uint64_t clock_mask);
