/* SPDX-License-Identifier: BSD-2-Clause */
/* A flat log-linear histogram with exact moments. */
#include "lib/histogram.h"

#include <errno.h>
#include <string.h>

size_t rdmm_hist_bytes(unsigned precision)
{
	if (precision > RDMM_HIST_MAX_PRECISION)
		return 0;
	return sizeof(struct rdmm_hist) + (hist_index(precision, UINT64_MAX) + 1) * sizeof(uint64_t);
}

struct rdmm_hist *rdmm_hist_init(void *memory, unsigned precision)
{
	struct rdmm_hist *hist = memset(memory, 0, rdmm_hist_bytes(precision));

	hist->precision = precision;
	hist->min = UINT64_MAX;
	return hist;
}

void rdmm_hist_add(struct rdmm_hist *hist, uint64_t value)
{
	hist_record(hist, value);
}

int rdmm_hist_merge(struct rdmm_hist *into, const struct rdmm_hist *from)
{
	const uint64_t *theirs = (const uint64_t *)(from + 1);
	uint64_t *ours = (uint64_t *)(into + 1);

	if (into->precision != from->precision)
		return -EINVAL;
	size_t last = hist_index(from->precision, from->max);

	for (size_t i = hist_index(from->precision, from->min); i <= last; i++)
		ours[i] += theirs[i];
	into->count += from->count;
	into->min = from->min < into->min ? from->min : into->min;
	into->max = from->max > into->max ? from->max : into->max;
	wide_add(into->sum, from->sum[0], from->sum[1]);
	wide_add(into->squares, from->squares[0], from->squares[1]);
	return 0;
}

static uint64_t bucket_middle(const struct rdmm_hist *hist, size_t index)
{
	uint64_t octave = index >> hist->precision, shift = octave ? octave - 1 : 0;
	uint64_t middle = ((index - (shift << hist->precision)) << shift) + (1ULL << shift) / 2;

	return middle < hist->min ? hist->min : middle > hist->max ? hist->max : middle;
}

uint64_t rdmm_hist_next(const struct rdmm_hist *hist, size_t *cursor, uint64_t *value)
{
	const uint64_t *buckets = (const uint64_t *)(hist + 1);
	size_t last = hist_index(hist->precision, hist->max);

	for (size_t i = *cursor; i <= last; i++) {
		if (buckets[i]) {
			*cursor = i + 1;
			*value = bucket_middle(hist, i);
			return buckets[i];
		}
	}
	return 0;
}

uint64_t rdmm_hist_quantile(const struct rdmm_hist *hist, double fraction)
{
	/* The slack keeps 0.07 * 100, which is a hair over 7, from being rounded up to rank 8. */
	double rank = fraction * (double)hist->count * (1 - 1e-15);
	uint64_t seen = 0, value = 0, count;
	size_t cursor = 0;

	if (hist->count && rank <= 1)
		return hist->min;
	if (rank > (double)hist->count - 1)
		return hist->max;
	while ((double)seen < rank && (count = rdmm_hist_next(hist, &cursor, &value)))
		seen += count;
	return value;
}

static long double wide_value(const uint64_t wide[2])
{
	return (long double)wide[1] * 0x1p64L + (long double)wide[0];
}

double rdmm_hist_mean(const struct rdmm_hist *hist)
{
	return hist->count ? (double)(wide_value(hist->sum) / hist->count) : 0;
}

double rdmm_hist_stdev(const struct rdmm_hist *hist)
{
	if (hist->min >= hist->max)
		return 0;
	long double mean = wide_value(hist->sum) / hist->count;
	double variance = (double)(wide_value(hist->squares) / hist->count - mean * mean);

	/* Built with -fno-math-errno this is one instruction, so the library needs no libm. */
	return variance > 0 ? __builtin_sqrt(variance) : 0;
}
