/* SPDX-License-Identifier: BSD-2-Clause */
/* Fits the links of a turn to the CPUs. */
#include "cluster/cpu_budget.h"

#include "host/sysfs.h"
#include "util/json.h"

#include <numa.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* The ends of one rail's links that a host has in a turn. */
static unsigned ends_per_host(const struct cluster_layout *layout, const struct cluster_request *request)
{
	unsigned fan = MIN(request->fan, layout->size - 1);

	if (request->pattern == PATTERN_ALL_TO_ALL)
		return 2 * fan;
	return request->pattern == PATTERN_INCAST ? fan : 1;
}

/* How many hosts of a machine are busy in one turn. */
static unsigned busy_hosts(const struct cluster_layout *layout, unsigned on_machine, bool contends)
{
	if (contends)
		return on_machine;
	return layout->one_host ? 2 : MIN(on_machine, layout->size / 2 * 2);
}

/* How many rails' threads the host with the least room can give a CPU each. */
static unsigned rails_with_cpus(const struct cluster_layout *layout, const struct cluster_request *request)
{
	const struct settings *settings = &request->settings;
	json_auto_t *machines = json_object();
	unsigned least = UINT32_MAX;

	for (uint32_t i = 0; i < layout->size; i++) {
		const char *machine = layout->hosts[i].info.machine;

		json_object_set_new(machines, machine, json_integer(integer_at(machines, machine) + 1));
	}
	for (uint32_t i = 0; i < layout->size; i++) {
		const struct host_info *info = &layout->hosts[i].info;
		unsigned hosts = busy_hosts(layout, integer_at(machines, info->machine),
					    pattern_contends(request->pattern));
		unsigned threads = MAX(hosts * ends_per_host(layout, request) * settings->threads, 1);
		unsigned rails = (settings->cpus.count ?: info->cpus) / threads;

		/* A second rail must leave a CPU for the rank and the supervisors. */
		if (!settings->cpus.count && rails > 1)
			rails = (info->cpus - 1) / threads;
		least = MIN(least, rails);
	}
	return least;
}

static bool is_one_machine(const struct cluster_layout *layout)
{
	for (uint32_t i = 1; i < layout->size; i++)
		if (strcmp(layout->hosts[i].info.machine, layout->hosts[0].info.machine) != 0)
			return false;
	return true;
}

struct cpu_budget cpu_budget_plan(const struct cluster_layout *layout, const struct cluster_request *request)
{
	unsigned room = rails_with_cpus(layout, request);
	unsigned most = MIN(layout->rail_count, MAX_LINK_ENDS / MAX(ends_per_host(layout, request), 1));
	struct cpu_budget budget = { .rails_at_once = clamp(room, 1, most), .shares_cpus = !room };

	/* Containers on too few CPUs sleep in any case, and a link that sleeps needs no CPU of its own. */
	if (!room && layout->shares_machine && !layout->one_host && !pattern_contends(request->pattern))
		budget.rails_at_once = most;
	/* But its latency includes each wait for a CPU, so it would be starved and have to be measured again.
	 */
	if (!room && is_one_machine(layout))
		budget.latency_links_at_once =
			MAX((request->settings.cpus.count ?: layout->hosts[0].info.cpus) / 2, 1);
	budget.connects_ahead = room >= 2 * budget.rails_at_once;
	return budget;
}

static cpu_set_t affinity(void)
{
	cpu_set_t allowed = { 0 };

	sched_getaffinity(0, sizeof allowed, &allowed);
	return allowed;
}

unsigned cpu_budget_here(void)
{
	cpu_set_t allowed = affinity();
	char limit[64], *rest;

	sysfs_text(limit, sizeof limit, "fs/cgroup/cpu.max");
	uint64_t quota = strtoull(limit, &rest, 10), period = strtoull(rest, NULL, 10);

	return period ? clamp(quota / period, 1, CPU_COUNT(&allowed)) : (unsigned)CPU_COUNT(&allowed);
}

struct cpu_place {
	int node, core, cpu; /* a core is known by the first of its hardware threads */
};

static int by_node_and_core(const void *first, const void *second)
{
	const struct cpu_place *a = first, *b = second;

	return a->node != b->node ? a->node - b->node : a->core - b->core;
}

static size_t list_cpus(struct cpu_place *places)
{
	cpu_set_t allowed = affinity();
	size_t count = 0;

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		int core =
			(int)sysfs_number(cpu, "devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);

		places[count++] = (struct cpu_place){ numa_node_of_cpu(cpu), core, cpu };
	}
	qsort(places, count, sizeof *places, by_node_and_core);
	return count;
}

/* Deals out whole cores in turn, or their hardware threads if there are too few. */
void cpu_share_take(unsigned share, unsigned shares)
{
	static struct cpu_place places[CPU_SETSIZE];
	static size_t count;
	cpu_set_t ours = { 0 };
	unsigned cores = 0, dealt = 0;

	if (!count)
		count = list_cpus(places);
	for (size_t i = 0; i < count; i++)
		cores += !i || places[i].core != places[i - 1].core;
	for (size_t i = 0; i < count; i++) {
		dealt += i && (cores < shares || places[i].core != places[i - 1].core);
		if (dealt % shares == share)
			CPU_SET(places[i].cpu, &ours);
	}
	sched_setaffinity(0, sizeof ours, &ours);
}

struct list cpu_share_of_list(const struct list *cpus, unsigned share, unsigned shares)
{
	struct list part = { cpus->count / shares };

	for (unsigned i = 0; i < part.count; i++)
		part.item[i] = cpus->item[share * part.count + i];
	return part;
}
