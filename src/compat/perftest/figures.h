/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic from what each end counted to a row of perftest's tables. */
#pragma once

#include "result/stats.h"

struct rate {
	uint64_t size_bytes, count;
	double per_second, bytes_per_second, peak_bytes_per_second;
};

/* One run of one size, or one period of an endless run. */
struct round {
	uint64_t size_bytes;
	bool last;
	struct run_stats stats; /* ours, owning no memory; empty at an end that only lends its memory */
	double cpu_percent;
	struct rate ours, theirs; /* of what each end sent; the latter stays empty until it is known */
	uint64_t lost;
	bool starved;
};

struct rate rate_of(uint64_t size_bytes, uint64_t count, double per_second, double peak_per_second);

/* Sets what follows from round->stats alone. */
void round_take_own(struct round *round, const struct test_config *cfg, bool counted);

/* Adds what an end of ours counted: its own traffic, and how much of ours it got. */
void round_take_theirs(struct round *round, const struct test_config *cfg, bool counted,
		       const struct run_stats *theirs);

/* The figures for this end's row. */
struct rate round_total(const struct round *round, const struct test_config *cfg, bool counted);

static inline double bandwidth_in(bool gbits, double bytes_per_second)
{
	return bytes_per_second / (gbits ? 1e9 / 8 : (double)MIB);
}
