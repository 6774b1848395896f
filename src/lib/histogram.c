/* SPDX-License-Identifier: BSD-2-Clause */
/* A flat log-linear histogram with exact moments. */
#include "lib/histogram.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

static uint64_t load(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_RELAXED);
}

/* For any value. The bits that a double cannot hold are dropped first, so that nothing is rounded. */
static size_t bucket_of(uint64_t precision, uint64_t value)
{
	if (value >> 53)
		value &= ~2047ULL;
	return value ? hist_bucket(precision, (double)value) : HIST_BUCKETS;
}

static uint64_t bucket_middle(uint64_t precision, size_t bucket)
{
	if (bucket == HIST_BUCKETS)
		return 0;
	uint64_t number = bucket - HIST_BUCKETS - 1, one = 1ULL << precision;
	uint64_t leading = one + number % one, power = number / one;

	if (power <= precision)
		return leading >> (precision - power);
	return (2 * leading + 1) << (power - precision - 1);
}

size_t rdmm_hist_bytes(unsigned precision)
{
	if (precision > RDMM_HIST_MAX_PRECISION)
		return 0;
	return sizeof(struct rdmm_hist) + HIST_WORDS(precision) * sizeof(uint64_t);
}

struct rdmm_hist *rdmm_hist_init(void *memory, unsigned precision)
{
	struct rdmm_hist *hist = memset(memory, 0, rdmm_hist_bytes(precision));

	hist->precision = precision;
	hist->min = UINT64_MAX;
	return hist;
}

static void widen(struct rdmm_hist *hist, uint64_t min, uint64_t max)
{
	uint64_t *words = hist_words(hist);

	hist_store(&hist->min, words[HIST_USUAL_LIMIT] ? MIN(hist->min, min) : min, true);
	hist_store(&hist->max, words[HIST_USUAL_LIMIT] ? MAX(hist->max, max) : max, true);
	words[HIST_USUAL_MIN] = MAX(hist->min, 1);
	__atomic_store_n(&words[HIST_USUAL_LIMIT], MIN(hist->max, UINT32_MAX) + 1, __ATOMIC_RELEASE);
}

static void add_128(uint64_t wide[2], uint64_t low, uint64_t high)
{
	hist_add_wide(wide, low, true);
	hist_store(&wide[1], wide[1] + high, true);
}

void hist_add_unusual(struct rdmm_hist *hist, uint64_t value)
{
	uint64_t *bucket = &hist_words(hist)[bucket_of(hist->precision, value)];
	uint64_t low = (uint32_t)value, high = value >> 32;

	widen(hist, value, value);
	hist_store(bucket, *bucket + 1, true);
	hist_add_wide(hist->sum, value, true);
	hist_add_wide(hist->squares, low * low, true);
	add_128(hist->squares, low * high << 33, high * high + (low * high >> 31));
}

static void add_real(uint64_t wide[2], long double value)
{
	uint64_t high = (uint64_t)MIN(value / 0x1p64L, 0x1p63L);

	add_128(wide, (uint64_t)MIN(value - (long double)high * 0x1p64L, 0x1p64L - 0x1p11L), high);
}

void hist_add_times(struct rdmm_hist *hist, uint64_t value, uint64_t times)
{
	if (!times)
		return;
	widen(hist, value, value);
	hist->count += times;
	hist_words(hist)[bucket_of(hist->precision, value)] += times;
	add_real(hist->sum, (long double)value * times);
	add_real(hist->squares, (long double)value * value * times);
}

void tick_hist_add_unusual(struct tick_hist *ticks, uint64_t value)
{
	ticks->hist.precision = TICK_HIST_PRECISION;
	hist_add_unusual(&ticks->hist, (int64_t)value < 0 ? 0 : value);
}

void rdmm_hist_add(struct rdmm_hist *hist, uint64_t value)
{
	hist_record(hist, value);
}

void hist_merge(struct rdmm_hist *into, const struct rdmm_hist *from)
{
	const uint64_t *theirs = hist_words(from);

	if (!__atomic_load_n(&theirs[HIST_USUAL_LIMIT], __ATOMIC_ACQUIRE))
		return;
	uint64_t min = load(&from->min), max = load(&from->max), count = 0;

	for (size_t i = bucket_of(into->precision, min), last = bucket_of(into->precision, max); i <= last;
	     i++) {
		uint64_t here = load(&theirs[i]);

		hist_words(into)[i] += here;
		count += here;
	}
	if (!count)
		return;
	into->count += count;
	widen(into, min, max);
	add_128(into->sum, load(&from->sum[0]), load(&from->sum[1]));
	add_128(into->squares, load(&from->squares[0]), load(&from->squares[1]));
}

int rdmm_hist_merge(struct rdmm_hist *into, const struct rdmm_hist *from)
{
	if (into->precision != from->precision)
		return -EINVAL;
	hist_merge(into, from);
	return 0;
}

void tick_hist_clear(struct tick_hist *ticks)
{
	struct rdmm_hist *hist = &ticks->hist;
	size_t last = bucket_of(TICK_HIST_PRECISION, hist->max);

	hist_store(&ticks->words[HIST_USUAL_LIMIT], 0, true);
	for (size_t i = bucket_of(TICK_HIST_PRECISION, hist->min); i <= last; i++)
		hist_store(&ticks->words[i], 0, true);
	for (int i = 0; i < 2; i++) {
		hist_store(&hist->sum[i], 0, true);
		hist_store(&hist->squares[i], 0, true);
	}
}

uint64_t rdmm_hist_next(const struct rdmm_hist *hist, size_t *cursor, uint64_t *value)
{
	const uint64_t *words = hist_words(hist);
	size_t last = bucket_of(hist->precision, hist->max);

	for (size_t i = *cursor ?: bucket_of(hist->precision, hist->min); i <= last; i++) {
		if (words[i]) {
			*cursor = i + 1;
			*value = MIN(MAX(bucket_middle(hist->precision, i), hist->min), hist->max);
			return words[i];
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
