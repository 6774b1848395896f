/* SPDX-License-Identifier: BSD-2-Clause */
/* Tests whether a clock can be trusted on this machine. */
#include "host/clockcheck.h"

#include "host/cpus.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum { MAX_DRIFT_PPM = 100, TURNS = 20000 };
#define PERIOD_NS (150 * MILLISECOND)
#define PAIR_NS (20 * MILLISECOND)

int clock_open(struct rdmm_clock *clock, enum rdmm_clock_source source, struct error *err)
{
	if (rdmm_clock_init(clock, source))
		return fail(err, "clock", "leave --clock out",
			    "this CPU has no cycle counter of constant rate");
	return 0;
}

/* A counter that follows the core's speed, or halts with it, ticks differently busy and asleep. */
static void measure_drift(const struct rdmm_clock *clock, struct clock_check *check)
{
	struct rdmm_clock busy, asleep;
	uint64_t cost, step;

	rdmm_clock_init(&busy, clock->source);
	while (rdmm_monotonic_ns() - busy.origin_ns < PERIOD_NS)
		continue;
	double busy_tick_ns = rdmm_clock_tick_ns(&busy);

	rdmm_clock_init(&asleep, clock->source);
	nanosleep(&(struct timespec){ .tv_nsec = PERIOD_NS }, NULL);
	check->drift_ppm = (busy_tick_ns / rdmm_clock_tick_ns(&asleep) - 1) * 1e6;
	rdmm_clock_init(&asleep, RDMM_CLOCK_MONOTONIC);
	rdmm_clock_probe(&asleep, &cost, &step);
	check->uncertainty_ppm = 4e6 * (double)(cost + step) / PERIOD_NS;
}

/* Two threads take turns to read the clock, and each compares its reading with the other's last. */
struct clock_turns {
	const struct rdmm_clock *clock;
	_Atomic unsigned turn;
	_Atomic bool over;
	uint64_t last_ticks, backward_steps, worst_ticks;
};

struct clock_reader {
	struct clock_turns *turns;
	unsigned parity;
	int cpu;
	pthread_t thread;
};

static void *take_turns(void *argument)
{
	const struct clock_reader *reader = argument;
	struct clock_turns *turns = reader->turns;

	if (cpu_pin(reader->cpu, &(struct error){ 0 }))
		turns->over = true;
	uint64_t deadline_ns = rdmm_monotonic_ns() + PAIR_NS;

	for (unsigned turn = reader->parity, spins = 0; turn < TURNS && !turns->over;) {
		if (turns->turn != turn) {
			/* Both must have had a turn: on a busy machine the other may be slow to start. */
			if (++spins % 4096 == 0 && turns->turn > 2 && rdmm_monotonic_ns() > deadline_ns)
				turns->over = true;
			continue;
		}
		uint64_t now = rdmm_clock_read(turns->clock);

		if (now < turns->last_ticks) {
			turns->backward_steps++;
			turns->worst_ticks = MAX(turns->worst_ticks, turns->last_ticks - now);
		}
		turns->last_ticks = now;
		turns->turn = turn + 1;
		turn += 2;
	}
	return NULL;
}

static int compare_pair(const struct rdmm_clock *clock, int first, int second, struct clock_check *check,
			struct error *err)
{
	struct clock_turns turns = { .clock = clock };
	struct clock_reader readers[] = { { &turns, 0, first, 0 }, { &turns, 1, second, 0 } };
	size_t started = 0;

	while (started < 2 &&
	       pthread_create(&readers[started].thread, NULL, take_turns, &readers[started]) == 0)
		started++;
	if (started < 2) {
		turns.over = true;
		error_set(err, "system", NULL, "cannot start a thread");
	}
	for (size_t i = 0; i < started; i++)
		pthread_join(readers[i].thread, NULL);
	check->comparisons += turns.turn ? turns.turn - 1 : 0;
	check->backward_steps += turns.backward_steps;
	check->worst_backward_ns =
		fmax(check->worst_backward_ns, (double)turns.worst_ticks * rdmm_clock_tick_ns(clock));
	return started < 2 ? -1 : 0;
}

int clock_check_run(const struct rdmm_clock *clock, struct clock_check *check, struct error *err)
{
	int first = -1;

	*check = (struct clock_check){ 0 };
	measure_drift(clock, check);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!cpu_allowed(cpu))
			continue;
		if (!check->cpus++)
			first = cpu;
		else if (compare_pair(clock, first, cpu, check, err))
			return -1;
	}
	return 0;
}

int clock_check_judge(const struct clock_check *check, struct error *err)
{
	const char *remedy =
		"measure with --clock monotonic; if this is that clock, check the kernel's clocksource";

	if (check->backward_steps)
		return fail(err, "clock", remedy,
			    "the clock ran backwards between CPUs %" PRIu64 " times, by up to %s",
			    check->backward_steps, show_ns(check->worst_backward_ns).text);
	if (fabs(check->drift_ppm) > MAX_DRIFT_PPM + check->uncertainty_ppm)
		return fail(err, "clock", remedy,
			    "the clock's rate moved by %.0f ppm against the monotonic clock",
			    check->drift_ppm);
	return 0;
}
