/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the CPUs that the measuring threads run on. */
#include "host/cpus.h"

#include "host/sysfs.h"

#include <numa.h>
#include <rdmameter.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The process's own, not that of a thread that has been pinned. */
static cpu_set_t affinity(void)
{
	cpu_set_t allowed = { 0 };

	sched_getaffinity(getpid(), sizeof allowed, &allowed);
	return allowed;
}

bool cpu_allowed(uint64_t cpu)
{
	cpu_set_t allowed = affinity();

	return CPU_ISSET(cpu, &allowed);
}

void cpus_offer(const struct settings *settings, struct list *offer)
{
	cpu_set_t allowed = affinity();

	*offer = settings->cpus;
	if (offer->count || CPU_COUNT(&allowed) > LIST_MAX)
		return;
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			offer->item[offer->count++] = cpu;
}

static unsigned times_in(const struct list *list, uint64_t cpu)
{
	unsigned times = 0;

	for (unsigned i = 0; i < list->count; i++)
		times += list->item[i] == cpu;
	return times;
}

/* 0 if @cpu is not in @list, 1 if it is the last, and so on. */
static unsigned place_from_end(const struct list *list, uint64_t cpu)
{
	for (unsigned i = 0; i < list->count; i++)
		if (list->item[i] == cpu)
			return list->count - i;
	return 0;
}

/* A core is known by the first of its hardware threads. */
static uint64_t core_of(uint64_t cpu)
{
	return sysfs_number((long long)cpu, "devices/system/cpu/cpu%d/topology/thread_siblings_list",
			    (int)cpu);
}

static void list_cores(const struct list *cpus, struct list *cores)
{
	for (cores->count = 0; cores->count < cpus->count; cores->count++)
		cores->item[cores->count] = core_of(cpus->item[cores->count]);
}

/* The best CPU for one more thread, given those @chosen so far and those of the other end. */
static uint64_t best_cpu(int numa_node, const struct list *chosen, const struct neighbour *neighbour)
{
	struct list our_cores, their_cores;
	cpu_set_t allowed = affinity();
	uint64_t least = UINT64_MAX, best = 0;
	int here = sched_getcpu();

	list_cores(chosen, &our_cores);
	list_cores(&neighbour->uses, &their_cores);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		/* Each cost outweighs all that follow. Staying put keeps apart runs that were started
		 * together. */
		uint64_t cost = times_in(chosen, cpu) + times_in(&neighbour->uses, cpu);
		uint64_t core = our_cores.count + their_cores.count ? core_of(cpu) : UNSET;

		cost = cost << 1 | (numa_node >= 0 && numa_node_of_cpu(cpu) != numa_node);
		/* In a sweep's rows with fewer threads, the other end's last CPUs are idle. */
		cost = cost * (LIST_MAX + 1) + place_from_end(&neighbour->uses, cpu);
		cost = cost << 1 | (times_in(&our_cores, core) || times_in(&their_cores, core));
		cost = cost << 1 | (times_in(&neighbour->could_use, cpu) != 0);
		cost = cost * CPU_SETSIZE + (cpu - here + CPU_SETSIZE) % CPU_SETSIZE;
		if (cost < least) {
			least = cost;
			best = cpu;
		}
	}
	return best;
}

void cpus_choose(const struct settings *settings, const int *nodes, unsigned node_count,
		 const struct neighbour *neighbour, struct list *chosen)
{
	const struct list *named = &settings->cpus;

	for (chosen->count = 0; chosen->count < settings_all_threads(settings); chosen->count++)
		if (named->count)
			chosen->item[chosen->count] = named->item[chosen->count % named->count];
		else
			chosen->item[chosen->count] =
				best_cpu(nodes[chosen->count % node_count], chosen, neighbour);
}

cpu_set_t cpus_around(uint64_t cpu, int node, const struct list *taken, const struct list *also_taken)
{
	cpu_set_t around = affinity();

	for (int other = 0; other < CPU_SETSIZE; other++) {
		if (!CPU_ISSET(other, &around))
			continue;
		bool far = node >= 0 && numa_node_of_cpu(other) != numa_node_of_cpu((int)cpu);

		if (far || times_in(taken, other) || times_in(also_taken, other))
			CPU_CLR(other, &around);
	}
	CPU_SET(cpu, &around);
	return around;
}

bool cpus_crowded(const struct list *ours, const struct list *theirs)
{
	for (unsigned i = 0; i < ours->count; i++)
		if (times_in(ours, ours->item[i]) + times_in(theirs, ours->item[i]) > 1)
			return true;
	return false;
}

/* The second figure of schedstat, or 0 on a kernel that has none. */
static int64_t run_queue_wait_ns(void)
{
	char line[96];

	file_line("/proc/thread-self/schedstat", line, sizeof line);
	return strtoll(line + strcspn(line, " "), NULL, 10);
}

int64_t cpu_lost_ns(bool may_sleep)
{
	struct timespec ran;

	if (may_sleep)
		return run_queue_wait_ns();
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
	return (int64_t)(rdmm_monotonic_ns() - ran.tv_sec * SECOND - ran.tv_nsec);
}

static int set_affinity(uint64_t cpu, const cpu_set_t *cpus, struct error *err)
{
	if (sched_setaffinity(0, sizeof *cpus, cpus))
		return fail(err, "cpu", "check --cpu and --peer-cpu against 'lscpu'",
			    "cannot run on CPU %d: %m", (int)cpu);
	return 0;
}

int cpu_pin(uint64_t cpu, struct error *err)
{
	cpu_set_t only = { 0 };

	CPU_SET(cpu, &only);
	return set_affinity(cpu, &only, err);
}

int cpu_confine(uint64_t cpu, const cpu_set_t *cpus, struct error *err)
{
	if (!CPU_ISSET(sched_getcpu(), cpus) && cpu_pin(cpu, err))
		return -1;
	return set_affinity(cpu, cpus, err);
}
