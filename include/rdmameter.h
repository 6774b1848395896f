/* SPDX-License-Identifier: BSD-2-Clause */
/* librdmameter: a clock, a histogram and a log, cheap enough for a data path. Needs only libc. */
#ifndef RDMAMETER_H
#define RDMAMETER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The clock */

enum rdmm_clock_source { RDMM_CLOCK_AUTO, RDMM_CLOCK_CYCLES, RDMM_CLOCK_MONOTONIC };

/* Read-only once initialised, so threads may share one. Its ticks mean nothing on another host. */
struct rdmm_clock {
	uint64_t origin_ticks;
	uint64_t origin_ns;
	enum rdmm_clock_source source; /* never RDMM_CLOCK_AUTO */
};

/* Never waits. Returns 0, or -ENOTSUP if cycles are asked for and their rate is not constant here. */
int rdmm_clock_init(struct rdmm_clock *clock, enum rdmm_clock_source source);

/*
 * Nanoseconds per tick, from the clock's origin until now. Ask after the interval to be converted:
 * the rate's error over that interval is then a few tens of nanoseconds, whatever its length.
 */
double rdmm_clock_tick_ns(const struct rdmm_clock *clock);

/* Measures the ticks that one reading takes, and the step by which readings move. */
void rdmm_clock_probe(const struct rdmm_clock *clock, uint64_t *cost_ticks, uint64_t *step_ticks);

/* CLOCK_MONOTONIC_RAW. */
uint64_t rdmm_monotonic_ns(void);

/* The time in ticks, read after every earlier instruction has executed. */
static inline uint64_t rdmm_clock_read(const struct rdmm_clock *clock)
{
	if (__builtin_expect(clock->source == RDMM_CLOCK_CYCLES, 1)) {
#if defined(__x86_64__)
		uint32_t low, high;
		__asm__ __volatile__("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
		return (uint64_t)high << 32 | low;
#elif defined(__aarch64__)
		uint64_t ticks;
		__asm__ __volatile__("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
		return ticks;
#elif defined(__powerpc64__)
		uint64_t ticks;
		__asm__ __volatile__("isync; mfspr %0, 268" : "=r"(ticks) : : "memory");
		return ticks;
#endif
	}
	return rdmm_monotonic_ns();
}

/* The histogram */

enum { RDMM_HIST_MAX_PRECISION = 14 };

/*
 * Holds any 64-bit values in fixed memory: this header, then its buckets. It has no pointers, so it
 * can be copied or shared as rdmm_hist_bytes() bytes. Each power of two is split into 2^precision
 * buckets, so a quantile is within one part in 2^(precision + 1). Count, extremes, mean and
 * deviation are exact while the sum of squares fits 128 bits. One thread may record at a time.
 */
struct rdmm_hist {
	uint64_t count, min, max;
	uint64_t sum[2], squares[2]; /* 128 bits each, low word first */
	uint64_t precision;
};

/* The memory that a histogram needs, or 0 if @precision is over RDMM_HIST_MAX_PRECISION. */
size_t rdmm_hist_bytes(unsigned precision);

/* Makes an empty histogram in @memory, which is aligned to 8 and rdmm_hist_bytes() long. */
struct rdmm_hist *rdmm_hist_init(void *memory, unsigned precision);

void rdmm_hist_add(struct rdmm_hist *hist, uint64_t value);

/* Adds every value of @from. Returns 0, or -EINVAL with @into untouched if their precisions differ. */
int rdmm_hist_merge(struct rdmm_hist *into, const struct rdmm_hist *from);

/* The least value that at least @fraction of all do not exceed. These three give 0 when empty. */
uint64_t rdmm_hist_quantile(const struct rdmm_hist *hist, double fraction);
double rdmm_hist_mean(const struct rdmm_hist *hist);
double rdmm_hist_stdev(const struct rdmm_hist *hist); /* of the population */

/*
 * Steps through the buckets that hold something, lowest first; start with *@cursor at 0. Returns
 * the next one's count and sets *@value to its middle, kept within the extremes. Returns 0 at the end.
 */
uint64_t rdmm_hist_next(const struct rdmm_hist *hist, size_t *cursor, uint64_t *value);

/* The log */

/* Turns on @categories, a comma-separated list or "all", in place of RDMAMETER_LOG. Call it first. */
void rdmm_log_enable(const char *categories);

/* For RDMM_LOG. *@off is set once the category is known to be off. */
void rdmm_log_write(int *off, const char *category, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Writes "host:pid:tid: SINCE_START us(SINCE_LAST us): text" if @category is on. Keeps errno. */
#define RDMM_LOG(category, ...)                                                                              \
	do {                                                                                                 \
		static int rdmm_off_;                                                                        \
		if (__builtin_expect(!__atomic_load_n(&rdmm_off_, __ATOMIC_RELAXED), 0))                     \
			rdmm_log_write(&rdmm_off_, category, __VA_ARGS__);                                   \
	} while (0)

#ifdef __cplusplus
}
#endif

#endif
