/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic from what each end counted to a row of perftest's tables. */
#include "compat/perftest/figures.h"

struct rate rate_of(uint64_t size_bytes, uint64_t count, double per_second, double peak_per_second)
{
	return (struct rate){ size_bytes, count, per_second, per_second * (double)size_bytes,
			      peak_per_second * (double)size_bytes };
}

static double per_second(uint64_t count, double seconds)
{
	return seconds > 0 ? (double)count / seconds : 0;
}

static struct rate sent(const struct round *round, const struct run_stats *stats)
{
	return rate_of(round->size_bytes, stats->sent, per_second(stats->sent, stats->seconds),
		       stats->peak_per_second);
}

void round_take_own(struct round *round, const struct test_config *cfg, bool counted)
{
	const struct run_stats *stats = &round->stats;
	/* A receiver's clock starts after its first arrivals, and stats.sent is what came later. */
	uint64_t timed = counted && !cfg->sends ? stats->sent : stats->received;

	round->lost = stats->lost;
	round->starved = stats_starved(cfg, stats, &(struct run_stats){ 0 });
	if (cfg->sends)
		round->ours = sent(round, stats);
	if (config_receives(cfg) && !(counted && cfg->sends))
		round->theirs =
			rate_of(round->size_bytes, stats->received, per_second(timed, stats->seconds), 0);
}

/* Where a completion does not mean delivery, only what arrived counts, and only until it had. */
static struct rate delivered(const struct round *round, const struct test_config *cfg, bool counted,
			     const struct run_stats *from, const struct run_stats *to)
{
	if (cfg->acknowledged || !op_takes_receive(cfg->op))
		return sent(round, from);
	double rate =
		counted ? per_second(to->received, MAX(from->seconds, to->seconds))
			: MIN(per_second(to->received, to->seconds), per_second(from->sent, from->seconds));

	return rate_of(round->size_bytes, to->received, rate, rate);
}

void round_take_theirs(struct round *round, const struct test_config *cfg, bool counted,
		       const struct run_stats *theirs)
{
	round->lost += theirs->lost;
	if (cfg->sends)
		round->starved = stats_starved(cfg, &round->stats, theirs);
	else
		round->starved = stats_starved(cfg, theirs, &round->stats);
	if (cfg->sends)
		round->ours = delivered(round, cfg, counted, &round->stats, theirs);
	if (cfg->peer_sends)
		round->theirs = delivered(round, cfg, counted, theirs, &round->stats);
}

static double seconds_of(const struct rate *rate)
{
	return rate->per_second > 0 ? (double)rate->count / rate->per_second : 0;
}

struct rate round_total(const struct round *round, const struct test_config *cfg, bool counted)
{
	const struct rate directions[] = { round->ours, round->theirs };
	struct rate total = { round->size_bytes, round->ours.count };
	double longest = MAX(seconds_of(&round->ours), seconds_of(&round->theirs));

	if (!cfg->sends || !cfg->peer_sends)
		return cfg->sends ? round->ours : round->theirs;
	/* Both directions start together, but of two counts one is done first and then adds nothing. */
	for (size_t i = 0; i < ARRAY_SIZE(directions); i++) {
		const struct rate *rate = &directions[i];
		double share = counted && longest > 0 ? seconds_of(rate) / longest : 1;

		total.per_second += share * rate->per_second;
		total.bytes_per_second += share * rate->bytes_per_second;
		total.peak_bytes_per_second += MAX(rate->peak_bytes_per_second, rate->bytes_per_second);
	}
	return total;
}
