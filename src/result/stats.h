/* SPDX-License-Identifier: BSD-2-Clause */
/* What one end counted in a run, and how two ends' counts become the figures of a row. */
#pragma once

#include "config/test_config.h"

struct run_stats {
	uint64_t sent;	   /* operations completed in the window; for latency, exchanges */
	uint64_t received; /* messages that arrived in it */
	uint64_t lost;	   /* exchanges that got no answer */
	double seconds;	   /* the window; only the leader's counts */
	double peak_per_second;
	bool whole;		 /* the run reached its end, so all that was sent has been accounted for */
	json_t *latency;	 /* owned; NULL without samples */
	json_t *settings;	 /* owned: what was in effect */
	double bytes;		 /* of all that was sent, with a mix of sizes; otherwise 0 */
	double longest_stall_ns; /* 0 unless a sampler watched */
	double load_gbps;	 /* of the bulk traffic beside it */
	double off_cpu_seconds;	 /* the most that one of the end's threads was kept from running */
	double longest_off_cpu_seconds; /* the most of that between two waits of a stream */
	json_t *shares;			/* owned: each queue's part of @sent; NULL with one queue */
	json_t *costs; /* owned: the end's counters, time and memory; NULL against a foreign peer */
};

void stats_clear(struct run_stats *stats);
json_t *stats_to_json(const struct run_stats *stats);

/* Keeps only what has the right type, so that a peer cannot plant anything in a result. */
void stats_from_json(struct run_stats *stats, json_t *json);

/* Fails if messages were sent and every one was lost. */
int stats_check(const struct test_config *cfg, const struct run_stats *leader,
		const struct run_stats *follower, struct error *err);

/* Whether the two ends' threads lost enough CPU time to change what @timer, either of them, measured. */
bool stats_starved(const struct test_config *cfg, const struct run_stats *timer,
		   const struct run_stats *other);

/* Adds the figures of one interval, as the leader alone saw it. Here a rate of 0 is a figure too. */
void stats_fill_interval(json_t *interval, const struct test_config *cfg, const struct run_stats *leader);

/* Adds the settings to @row, and the figures if anything was measured. */
void stats_fill_row(json_t *row, const struct test_config *cfg, const struct run_stats *leader,
		    const struct run_stats *follower);
