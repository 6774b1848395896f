/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the time source, and finds its rate, cost and step. */
#include <errno.h>
#include <rdmameter.h>
#include <stdbool.h>
#include <time.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

enum { BRACKETS = 8, PROBE_ROUNDS = 8, PROBE_READS = 16 };

uint64_t rdmm_monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_RAW, &now);
	return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

/* Whether the cycle counter keeps its rate whatever the core's speed or sleep state. */
static bool cycles_are_steady(void)
{
#if defined(__x86_64__)
	const unsigned power_leaf = 0x80000007, invariant = 1U << 8;
	unsigned a, b, c, d;

	return __get_cpuid(power_leaf, &a, &b, &c, &d) && (d & invariant);
#elif defined(__aarch64__) || defined(__powerpc64__)
	return true;
#else
	return false;
#endif
}

/* One instant on both clocks. The tightest of several brackets is one that nothing interrupted. */
static void read_pair(const struct rdmm_clock *clock, uint64_t *ticks, uint64_t *ns)
{
	uint64_t tightest = 0;

	for (int i = 0; i < BRACKETS; i++) {
		uint64_t before = rdmm_clock_read(clock);
		uint64_t between = rdmm_monotonic_ns();
		uint64_t width = rdmm_clock_read(clock) - before;

		if (i == 0 || width < tightest) {
			tightest = width;
			*ticks = before + width / 2;
			*ns = between;
		}
	}
}

int rdmm_clock_init(struct rdmm_clock *clock, enum rdmm_clock_source source)
{
	bool cycles = source != RDMM_CLOCK_MONOTONIC && cycles_are_steady();

	if (source == RDMM_CLOCK_CYCLES && !cycles)
		return -ENOTSUP;
	clock->source = cycles ? RDMM_CLOCK_CYCLES : RDMM_CLOCK_MONOTONIC;
	read_pair(clock, &clock->origin_ticks, &clock->origin_ns);
	return 0;
}

double rdmm_clock_tick_ns(const struct rdmm_clock *clock)
{
	uint64_t ticks, ns;

	if (clock->source == RDMM_CLOCK_MONOTONIC)
		return 1;
	do
		read_pair(clock, &ticks, &ns);
	while (ticks == clock->origin_ticks || ns == clock->origin_ns);
	return (double)(ns - clock->origin_ns) / (double)(ticks - clock->origin_ticks);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	while (b) {
		uint64_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

void rdmm_clock_probe(const struct rdmm_clock *clock, uint64_t *cost_ticks, uint64_t *step_ticks)
{
	uint64_t least = UINT64_MAX, step = 0;

	for (int round = 0; round < PROBE_ROUNDS || !step; round++) {
		uint64_t stamps[PROBE_READS + 1];

		for (int i = 0; i <= PROBE_READS; i++)
			stamps[i] = rdmm_clock_read(clock);
		if (stamps[PROBE_READS] - stamps[0] < least)
			least = stamps[PROBE_READS] - stamps[0];
		for (int i = 0; i < PROBE_READS; i++)
			step = common_divisor(stamps[i + 1] - stamps[i], step);
	}
	*cost_ticks = least / PROBE_READS;
	*step_ticks = step;
}
