/* SPDX-License-Identifier: BSD-2-Clause */
/* What one end counted in a run, its form on the wire, and what can be concluded from both ends' counts. */
#pragma once

#include "config/test_config.h"
#include "result/facts.h"
#include "result/latency.h"
#include "result/tail.h"

/* Those of an interval own no memory. Release any others with stats_clear(). */
struct run_stats {
	uint64_t sent;	   /* operations completed in the window; for latency, exchanges */
	uint64_t received; /* messages that arrived in it */
	uint64_t lost;	   /* exchanges that got no answer */
	double seconds;	   /* the window; only the leader's counts */
	double peak_per_second;
	bool whole;		 /* the run reached its end, so all that was sent has been accounted for */
	double bytes;		 /* of all that was sent, with a mix of sizes; otherwise 0 */
	double longest_stall_ns; /* 0 unless a sampler watched */
	double load_gbps;	 /* of the bulk traffic beside it */
	double off_cpu_seconds;	 /* the most that one of the end's threads was kept from running */
	double longest_off_cpu_seconds; /* the most of that between two waits of a stream */
	uint64_t *shares;		/* each QP's part of @sent; NULL with one QP */
	size_t share_count;
	struct latency latency;
	struct tail tail;
	struct effective_settings settings;
	struct usage usage;
	struct run_stats *rails; /* each rail's own, if the node lists them; they have no rails */
	size_t rail_count;
};

void stats_clear(struct run_stats *stats);
json_t *stats_to_json(const struct run_stats *stats);

/* NULL if there are none. */
json_t *stats_shares_to_json(const struct run_stats *stats);

/* Keeps only what has the right type, so that a peer cannot plant anything in a result. */
void stats_from_json(struct run_stats *stats, const json_t *json);

/* How many of the messages that @from sent reached @to. */
uint64_t stats_delivered(const struct test_config *cfg, const struct run_stats *from,
			 const struct run_stats *to);

/* Fails if messages were sent and every one was lost. */
int stats_check(const struct test_config *cfg, const struct run_stats *leader,
		const struct run_stats *follower, struct error *err);

/* Whether the two ends' threads lost enough CPU time to change what @timer, either of them, measured. */
bool stats_starved(const struct test_config *cfg, const struct run_stats *timer,
		   const struct run_stats *other);
