/* SPDX-License-Identifier: BSD-2-Clause */
/* One end's part in a flow, with every choice made: all that a transport needs to build its QPs. */
#pragma once

#include "config/dev_caps.h"
#include "config/plan.h"

enum {
	CACHE_LINE = 64,
	REGION_ALIGNMENT = 4096,
	/* Small messages take turns over a page, since adapters serialise on one cache line. */
	ROTATION_BYTES = 4096,
	SPARE_REQUESTS = 2 /* send queue entries beyond the depth: one sync message, one credit */
};

struct test_config {
	const struct settings *settings;
	enum test test;
	enum op op;
	uint32_t size_bytes;
	uint32_t largest_bytes; /* of a sweep on the same QPs */

	bool dials;	 /* this is the end that connects */
	bool leads;	 /* it speaks first and holds the clock */
	bool sends;	 /* it posts the operation */
	bool peer_sends; /* the other end does */
	bool syncs;	 /* sync messages may cross; see struct role for this and the next two */
	bool resizes, cm_anonymous;
	bool times;	/* it times its own window, and ends the run by itself */
	bool open_loop; /* latency on a schedule */
	bool loaded;	/* with bulk traffic beside it */
	bool verifies;
	bool varies; /* each message's place and length are set as it is posted; see loop/walk.h */
	bool lossy;
	bool unordered;	   /* all messages arrive and complete, but in any order */
	bool unsolicited;  /* its writes with immediate data take no receive */
	bool acknowledged; /* a completion here means delivery */
	bool fenced;	   /* each phase ends with a sync message and its answer */
	bool credited;
	bool polls; /* it needs a thread while the flow runs */
	bool peer_polls;
	bool handshakes;   /* sync messages cross before the first run */
	bool counts_syncs; /* sync messages carry no word, so they are counted instead */
	bool handshakes_on_every_queue;

	uint32_t queues, first_queue;
	uint32_t all_queues, thread; /* of a share: the whole's QPs, and which share it is */
	uint32_t depth, batch, signal_every;
	uint32_t ring; /* requests built beforehand for each QP */
	uint32_t inline_bytes;
	double per_second; /* for each QP, or 0 for as fast as it goes */
	uint32_t burst;
	uint32_t recv_depth; /* per QP, or in all with a shared queue; 0 if nothing arrives */
	uint32_t recv_batch;
	/* Each QP has an area of each buffer, made of regions, each of slots. */
	uint64_t area_bytes, region_bytes;
	uint32_t regions; /* registered apart; 0 if one registration covers all QPs */
	uint32_t region_slots;
};

/* Where an end stands, beyond what the plan says. */
struct role {
	bool dials;
	bool guarded; /* the listening end serves strangers, so the dialling end must prove its address */
	/* Nothing but the operations crosses: each end posts its count, and times and ends its own run. */
	bool no_sync;
	bool resizes; /* smaller sizes will run on the same QPs, through config_resize() */
	/* rdma_cm listens on every address, takes requests in order with no private data, and redials. */
	bool cm_anonymous;
};

/* Fails with code "unsupported" and the reason if the device cannot run the flow. */
int config_resolve(struct test_config *cfg, const struct settings *settings, const struct flow *flow,
		   const struct dev_caps *caps, struct role role, struct error *err);

/* Chooses the posting again for a smaller message, on QPs that are already made. */
void config_resize(struct test_config *cfg, uint32_t size_bytes, const struct dev_caps *caps);

/* The part of @whole that thread @index takes. */
struct test_config config_share(const struct test_config *whole, unsigned index);

/* An upper bound on the memory that either end needs for @flow. */
uint64_t config_memory_bytes(const struct settings *settings, const struct flow *flow);

/* Whether this end measures latency. */
static inline bool config_samples(const struct test_config *cfg)
{
	return cfg->test == TEST_LAT && cfg->times && cfg->sends;
}

static inline bool config_receives(const struct test_config *cfg)
{
	return cfg->peer_sends && op_takes_receive(cfg->op);
}

static inline uint32_t config_header_bytes(const struct test_config *cfg)
{
	return settings_qp(cfg->settings)->header_bytes;
}

/* From one slot to the next. */
static inline uint64_t config_stride_bytes(const struct test_config *cfg)
{
	return roundup((uint64_t)cfg->size_bytes + config_header_bytes(cfg), CACHE_LINE);
}

/* Whether it makes one exchange at a time. */
static inline bool config_pings(const struct test_config *cfg)
{
	return cfg->test == TEST_LAT && !cfg->open_loop;
}

/* Whether a latency is half of the time between two stamps. */
static inline bool config_halves(const struct test_config *cfg)
{
	return config_pings(cfg) && !op_fetches(cfg->op);
}

/* The listening end sends a word to be echoed. Where sync messages carry none, the dialling end must speak
 * first. */
static inline bool config_challenges(const struct test_config *cfg)
{
	return cfg->dials == cfg->counts_syncs;
}

/* Whether a receive's completion must tell which slot was filled, since their order does not. */
static inline bool config_tracks_receives(const struct test_config *cfg)
{
	return cfg->unordered && cfg->verifies && op_is_send(cfg->op);
}

/* Whether arrival is seen by watching the message's last byte. */
static inline bool config_watches(const struct test_config *cfg)
{
	return config_pings(cfg) && cfg->op == OP_WRITE;
}

/* What --depth comes to for a stream or an open loop. Its default is at most @most, batches allowing. */
uint64_t depth_for(const struct settings *s, uint64_t size_bytes, uint64_t most);
