/* SPDX-License-Identifier: BSD-2-Clause */
/* How much the hosts' CPUs allow to run at once, and how the rails of a turn share them. */
#pragma once

#include "cli/cluster.h"
#include "cluster/layout.h"

enum { MAX_LINK_ENDS = 4 * CLUSTER_MAX_FAN }; /* of one turn, on one host */

struct cpu_budget {
	unsigned rails_at_once;
	unsigned latency_links_at_once; /* 0 if there is no limit */
	bool shares_cpus;    /* even the links of one rail, so they sleep or yield, and do not spin */
	bool connects_ahead; /* there are CPUs to connect the next turn while one is measured */
};

/* Pure: it goes by what each host has said of its CPUs, and the one with the fewest decides. */
struct cpu_budget cpu_budget_plan(const struct cluster_layout *layout, const struct cluster_request *request);

/* How many CPUs this process can keep busy: those of its affinity, or fewer under a container's quota. */
unsigned cpu_budget_here(void);

/* Keeps this process to one of @shares parts of the CPUs that it began with. Each has some of each NUMA node.
 */
void cpu_share_take(unsigned share, unsigned shares);

/* The same part of those that --cpu names. */
struct list cpu_share_of_list(const struct list *cpus, unsigned share, unsigned shares);
