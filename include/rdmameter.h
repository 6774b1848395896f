/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * librdmameter: timed sites, a log, a clock and a histogram, cheap enough for a data path. It needs
 * only libc, and never exits, prints unasked or changes errno. With RDMM_DISABLE defined, the sites
 * and the log are compiled out.
 */
#ifndef RDMAMETER_H
#define RDMAMETER_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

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
		uint64_t low, high;
		__asm__ __volatile__("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
		return high << 32 | low;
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

/* Timed sites */

/* A place in a program that is timed. It is static, and starts as RDMM_SITE("name"). */
struct rdmm_site {
	const char *name;	   /* sites of one name are one site */
	uint32_t slot, cycle_slot; /* the library's */
};

/* clang-format off */
#define RDMM_SITE(name) { (name), 0, 0 }
/* clang-format on */

/* One site, over all threads of this process, living or ended. Percentiles are within 0.4%. */
struct rdmm_stats {
	const char *name; /* lasts as long as the process */
	uint64_t count;
	double total_ns, min_ns, p50_ns, p90_ns, p99_ns, p99_9_ns, max_ns;
};

#ifndef RDMM_DISABLE

/* For rdmm_span_begin(). */
uint64_t rdmm_site_open(struct rdmm_site *site);

/* Returns a stamp for rdmm_span_end(), which any thread of the process may call. */
static inline uint64_t rdmm_span_begin(struct rdmm_site *site)
{
	const struct rdmm_clock cycles = { 0, 0, RDMM_CLOCK_CYCLES };

	if (__builtin_expect(__atomic_load_n(&site->cycle_slot, __ATOMIC_RELAXED) != 0, 1))
		return rdmm_clock_read(&cycles);
	return rdmm_site_open(site);
}

void rdmm_span_end(struct rdmm_site *site, uint64_t began);

/*
 * Fills at most @room of @rows, greatest total first, and returns how many sites have a count, or
 * -ENOMEM. This and the next two may be called while other threads record.
 */
int rdmm_stats_read(struct rdmm_stats *rows, size_t room);

/* Prints them as a table. Returns 0 or a negative errno. */
int rdmm_stats_print(FILE *out);

void rdmm_stats_reset(void);

/* For the macros: a span that ends however its block is left. */
struct rdmm_scope {
	struct rdmm_site *site;
	uint64_t began;
};

static inline void rdmm_scope_end(const struct rdmm_scope *scope)
{
	rdmm_span_end(scope->site, scope->began);
}

#define RDMM_TIME_NUMBERED_(number, name, ...)                                                               \
	__extension__({                                                                                      \
		static struct rdmm_site rdmm_site_##number = RDMM_SITE(name);                                \
		const struct rdmm_scope rdmm_scope_##number __attribute__((                                  \
			cleanup(rdmm_scope_end), unused)) = { &rdmm_site_##number,                           \
							      rdmm_span_begin(&rdmm_site_##number) };        \
		__VA_ARGS__;                                                                                 \
	})
#define RDMM_TIME_EXPANDED_(number, ...) RDMM_TIME_NUMBERED_(number, __VA_ARGS__)

/* Times a statement, which may return, break or throw. If it is an expression, this has its value. */
#define RDMM_TIME(name, ...) RDMM_TIME_EXPANDED_(__COUNTER__, name, __VA_ARGS__)

/* Times from here to RDMM_END(span) in the same function. @span is any new identifier. */
#define RDMM_BEGIN(span, name)                                                                               \
	static struct rdmm_site rdmm_site_##span = RDMM_SITE(name);                                          \
	const uint64_t rdmm_began_##span = rdmm_span_begin(&rdmm_site_##span)
#define RDMM_END(span) rdmm_span_end(&rdmm_site_##span, rdmm_began_##span)

/* The log */

/* Turns on @categories, a comma-separated list or "all", in place of RDMAMETER_LOG. Call it first. */
void rdmm_log_enable(const char *categories);

/* For RDMM_LOG. *@off is set once the category is known to be off. */
void rdmm_log_write(int *off, const char *category, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Writes "host:pid:tid: SINCE_START us(SINCE_LAST us): text" if @category is on. */
#define RDMM_LOG(category, ...)                                                                              \
	do {                                                                                                 \
		static int rdmm_off_;                                                                        \
		if (__builtin_expect(!__atomic_load_n(&rdmm_off_, __ATOMIC_RELAXED), 0))                     \
			rdmm_log_write(&rdmm_off_, category, __VA_ARGS__);                                   \
	} while (0)

#else /* Arguments are still checked and count as used, and nothing is left to link. */

static inline int rdmm_nothing_(void)
{
	return 0;
}

#define rdmm_span_begin(site) ((void)sizeof(site), (uint64_t)0)
#define rdmm_span_end(site, began) ((void)sizeof(site), (void)sizeof(began))
#define rdmm_stats_read(rows, room) ((void)(rows), (void)(room), rdmm_nothing_())
#define rdmm_stats_print(out) ((void)(out), rdmm_nothing_())
#define rdmm_stats_reset() ((void)0)
#define rdmm_log_enable(categories) ((void)(categories))
#define RDMM_TIME(name, ...) __extension__({ __VA_ARGS__; })
#define RDMM_BEGIN(span, name) ((void)0)
#define RDMM_END(span) ((void)0)
#define RDMM_LOG(category, ...) ((void)sizeof(category), (void)sizeof(printf(__VA_ARGS__)))

#endif

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
